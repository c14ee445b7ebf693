core_sources += files(
  'best.c',
  'evaluate.c',
  'finite.c',
  'gather.c',
  'metrics.c',
  'predict.c',
  'resume.c',
  'schedule.c',
  'stream.c',
  'sweep.c',
  'train.c',
)
