core_sources += files(
  'builder.c',
  'copy.c',
  'dot.c',
  'graph.c',
  'infer.c',
  'op.c',
  'print.c',
  'reshape.c',
  'rewrite.c',
  'spelling.c',
  'type.c',
  'verify.c',
)
