suites += [
  'model/exact',
  'model/frozen',
  'model/mapped_weights',
  'model/named_sizes',
  'model/overwrites',
  'model/tuning',
  'model/weights',
  'model/weights_records',
]
