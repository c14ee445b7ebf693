runtime_sources += files(
  'add.c',
  'archive.c',
  'arena.c',
  'cgroup.c',
  'copy_crew.c',
  'cores.c',
  'dtype.c',
  'encoding.c',
  'error.c',
  'escape.c',
  'file.c',
  'host_buffer.c',
  'location.c',
  'map.c',
  'mapped_file.c',
  'memory.c',
  'module.c',
  'options.c',
  'portable_math.c',
  'text.c',
  'thread.c',
  'type.c',
  'utf8.c',
  'nvidia/libraries.c',
)

compiler_sources += files('staging.c')
subdir('onnx')
