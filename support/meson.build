core_sources += files(
  'add.c',
  'arena.c',
  'dtype.c',
  'error.c',
  'file.c',
  'location.c',
  'map.c',
  'memory.c',
  'shelf.c',
  'text.c',
  'thread.c',
  'utf8.c',
)
