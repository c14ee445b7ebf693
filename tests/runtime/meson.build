suites += [
  'runtime/executor',
  'runtime/stealing',
]
