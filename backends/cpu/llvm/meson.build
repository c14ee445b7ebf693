generator_sources = files(
  'amx.c',
  'generator.c',
  'halves.c',
  'interleaved.c',
  'library.c',
  'loops.c',
  'mmla.c',
  'multiply.c',
  'ordered_sums.c',
  'pack.c',
  'prefetch.c',
  'product.c',
  'runs.c',
  'skinny.c',
  'squares.c',
  'step.c',
  'values.c',
  'writer.c',
)

if not get_option('llvm')
  llvm_version = 'none'
  subdir_done()
endif

# Meson's own search does not know Debian's versioned names.
llvm_config_names = []
foreach version : range(19, 41)
  llvm_config_names += 'llvm-config-@0@'.format(version)
endforeach
llvm_config = find_program(llvm_config_names + ['llvm-config'], version: '>=19')
llvm_version = run_command(llvm_config, '--version', check: true).stdout().strip()
llvm_folder = run_command(llvm_config, '--libdir', check: true).stdout().strip()
llvm = declare_dependency(
  compile_args: ['-isystem', run_command(llvm_config, '--includedir', check: true).stdout().strip()],
  link_args: ['-L' + llvm_folder, '-Wl,-rpath,' + llvm_folder] +
             run_command(llvm_config, '--link-shared', '--libs', check: true).stdout().split())
