core_sources += files(
  'lexer.c',
  'source.c',
)
