core_sources += files(
  'call.c',
)
