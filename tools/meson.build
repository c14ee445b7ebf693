command_sources = files(
  'lockstep/arguments.c',
  'lockstep/bench.c',
  'lockstep/inspect.c',
  'lockstep/inspect_file.c',
  'lockstep/literal.c',
  'lockstep/main.c',
  'lockstep/print.c',
  'lockstep/run.c',
  'lockstep/session.c',
  'lockstep/signals.c',
  'lockstep/train.c',
  'lockstep/vocabulary.c',
)
