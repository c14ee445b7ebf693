project('lockstep', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=0.61',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
# Without contraction the interpreter gives the same bits with every C compiler.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      language: 'c')

add_project_arguments('-DLKS_VERSION="@0@"'.format(meson.project_version()), language: 'c')

public_includes = include_directories('support/include', 'runtime/include')
includes = [include_directories('.'), public_includes]
core_dependencies = [
  cc.find_library('m'),
  cc.find_library('dl', required: false),
  dependency('threads'),
  dependency('libxxhash'),
  dependency('jansson'),
  dependency('libzip'),
  dependency('zlib'),
]

core_sources = []
subdir('support')
subdir('ir')
subdir('frontend')
subdir('passes')
subdir('backends')
subdir('runtime')

build_id = custom_target('build-id', input: [lowering_sources, generator_sources, generator_headers],
                         output: 'build_id.h', capture: true,
                         command: [find_program('tools/build-id.sh'), llvm_version, '@INPUT@'])

core_library = static_library('lockstep-core', core_sources, build_id, include_directories: includes,
                              dependencies: core_dependencies, gnu_symbol_visibility: 'hidden', pic: true)
core = declare_dependency(link_with: core_library, include_directories: includes, dependencies: core_dependencies)

# Loaded on first use, from beside the program.
generator = shared_module('lockstep-llvm', generator_sources, build_id, dependencies: [core, llvm],
                          gnu_symbol_visibility: 'hidden', link_args: '-Wl,--exclude-libs,ALL')

subdir('tools')

# Declared here so that it is built as build/lockstep. It sees the public headers alone.
lockstep = executable('lockstep', command_sources, include_directories: public_includes,
                      implicit_include_directories: false, link_with: core_library,
                      dependencies: dependency('jansson'))

# What it takes to run the command, without the tests.
alias_target('command', lockstep, generator)

embed_example = executable('embed', 'examples/embed.c', include_directories: public_includes,
                           implicit_include_directories: false, link_with: core_library)

subdir('tests')
