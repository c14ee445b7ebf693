suites += [
  'model/named_sizes',
  'model/overwrites',
  'model/tuning',
  'model/weights',
  'model/weights_records',
]
