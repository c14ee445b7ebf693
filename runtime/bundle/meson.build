core_sources += files(
  'code.c',
  'elf.c',
  'format.c',
)
