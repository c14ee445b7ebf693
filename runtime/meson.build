subdir('data')
subdir('model')

core_sources += files(
  'executor.c',
  'team.c',
)
