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
  'interpreter/suspects.c',
  'interpreter/views.c',
)

lowering_sources = files(
  'kernel/arithmetic.c',
  'kernel/axes.c',
  'kernel/element.c',
  'kernel/expr.c',
  'kernel/functions.c',
  'kernel/index.c',
  'kernel/kernel.c',
  'kernel/lookahead.c',
  'kernel/lower.c',
  'kernel/random.c',
  'kernel/schedule.c',
  'kernel/stash.c',
  'kernel/target.c',
  'kernel/tiling.c',
  'plan/awaits.c',
  'plan/barriers.c',
  'plan/coalesce.c',
  'plan/extent.c',
  'plan/flatten.c',
  'plan/launches.c',
  'plan/place.c',
  'plan/plan.c',
  'plan/small_loops.c',
)
core_sources += lowering_sources

subdir('cuda')
subdir('llvm')
