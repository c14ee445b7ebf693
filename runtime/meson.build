subdir('data')
subdir('model')

core_sources += files(
)
