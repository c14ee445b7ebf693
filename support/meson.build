core_sources += files(
  'arena.c',
  'dtype.c',
  'error.c',
  'location.c',
  'map.c',
  'text.c',
)
