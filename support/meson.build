core_sources += files(
  'arena.c',
  'dtype.c',
  'error.c',
  'file.c',
  'location.c',
  'map.c',
  'text.c',
)
