core_sources += files(
  'builder.c',
  'graph.c',
  'infer.c',
  'op.c',
  'rewrite.c',
  'type.c',
  'verify.c',
)
