core_sources += files(
  'derivative/cotangent.c',
  'derivative/flow.c',
  'derivative/forward.c',
  'derivative/reductions.c',
  'derivative/replay.c',
  'derivative/reverse.c',
  'derivative/scalar.c',
  'derivative/tape.c',
  'derivative/transpose.c',
  'differentiate.c',
  'precision.c',
  'variables.c',
)
