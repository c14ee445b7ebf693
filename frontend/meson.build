core_sources += files(
  'lexer.c',
  'source.c',
  'stage.c',
  'stage_literal.c',
)
