suites += [
  'train/checkpoints',
  'train/exact',
  'train/loop',
  'train/training',
  'train/watching',
]
