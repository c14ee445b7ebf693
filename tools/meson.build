command_sources = files(
  'lockstep/arguments.c',
  'lockstep/bench.c',
  'lockstep/inspect.c',
  'lockstep/literal.c',
  'lockstep/main.c',
  'lockstep/print.c',
  'lockstep/run.c',
  'lockstep/session.c',
  'lockstep/train.c',
  'lockstep/vocabulary.c',
)
