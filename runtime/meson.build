subdir('data')
subdir('model')

core_sources += files(
  'cpu/builtins.c',
  'cpu/cache.c',
  'cpu/compile.c',
  'cpu/instance.c',
  'cpu/loader.c',
  'executor.c',
  'team.c',
)
