core_sources += files(
  'call.c',
  'interpreter/elementwise.c',
  'interpreter/evaluation.c',
  'interpreter/heap.c',
  'interpreter/interpreter.c',
  'interpreter/lifetimes.c',
  'interpreter/products.c',
  'interpreter/reductions.c',
  'interpreter/sources.c',
  'interpreter/strided.c',
  'interpreter/views.c',
)
