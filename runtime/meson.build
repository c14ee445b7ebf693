subdir('data')

core_sources += files(
)
