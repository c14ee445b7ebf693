suites += [
  'support/portable_math',
  'support/support',
]
