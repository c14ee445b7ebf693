suites += [
  'compiler/budgets',
  'compiler/cache',
  'compiler/initial_values',
  'compiler/warm_start',
]
