project('lockstep', 'c', version: '0.1.0', license: 'MIT', meson_version: '>=0.61',
        default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized'])

cc = meson.get_compiler('c')
# Without contraction the interpreter gives the same bits with every C compiler.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes',
                      language: 'c')

# A build for size does without unwind tables, a sixth of the runtime, and lets the linker drop unused functions.
if get_option('optimization') == 's'
  add_project_arguments('-fno-asynchronous-unwind-tables', '-ffunction-sections', '-fdata-sections', language: 'c')
endif

add_project_arguments('-DLKS_VERSION="@0@"'.format(meson.project_version()), language: 'c')

public_includes = include_directories('support/include', 'runtime/include')
includes = [include_directories('.'), public_includes]
core_dependencies = [
  cc.find_library('m'),
  cc.find_library('dl', required: false),
  dependency('threads'),
  dependency('libxxhash'),
  dependency('jansson'),
  cc.find_library('csv', has_headers: 'csv.h'),
  dependency('libutf8proc'),
  dependency('libzip').partial_dependency(compile_args: true, includes: true),
  dependency('libpcre2-8').partial_dependency(compile_args: true, includes: true),
  dependency('zlib'),
  dependency('libprotobuf-c'),
]

runtime_sources = []
compiler_sources = []
foreach folder : ['support', 'executable', 'ir', 'frontend', 'passes', 'backends', 'compiler', 'runtime', 'data', 'model',
                  'train', 'api']
  subdir(folder)
endforeach

# What one build wrote is of no use to another: these name the code that makes objects, and that makes executables.
build_ids = []
foreach name, folders : {
  'generator': ['executable/thread.h', 'ir/graph.h', 'ir/op.h', 'passes/sum_order.h',
                'backends/kernel', 'backends/plan', 'backends/cpu'],
  'compiler': ['support', 'executable', 'ir', 'frontend', 'passes', 'backends', 'compiler'],
}
  build_ids += custom_target(name + '-id', output: name + '_id.h', capture: true, build_always_stale: true,
                             command: [find_program('tools/build-id.sh'), 'LKS_@0@_ID'.format(name.to_upper()),
                                       name == 'generator' ? llvm_version : meson.project_version(), folders])
endforeach

# Installed modules have a folder of their own beside the libraries.
module_folder = get_option('libdir') / 'lockstep'
runtime_sources += configure_file(output: 'module_folder.h',
                               configuration: {'LKS_MODULE_FOLDER': '"@0@"'.format(get_option('prefix') / module_folder)})

as_objects = {'include_directories': includes, 'dependencies': core_dependencies, 'gnu_symbol_visibility': 'hidden',
              'pic': true}
runtime_objects = static_library('runtime-objects', runtime_sources, build_ids, kwargs: as_objects)
# The code that protoc-c writes has asserts, and the library never aborts.
core_library = static_library('lockstep-core', compiler_sources, build_ids, link_whole: runtime_objects, c_args: '-DNDEBUG',
                              kwargs: as_objects)
core = declare_dependency(link_with: core_library, include_directories: includes, dependencies: core_dependencies)

only_lks_symbols = '-Wl,--version-script=' + meson.current_source_dir() / 'packaging/exports.map'

# The modules, which support/module.c loads on first use. Each takes `kwargs: as_module`, and joins `modules`.
as_module = {'gnu_symbol_visibility': 'hidden', 'link_args': ['-Wl,--exclude-libs,ALL', only_lks_symbols],
             'install': true, 'install_dir': module_folder}
modules = []
if get_option('llvm')
  generator = shared_module('lockstep-llvm', generator_sources, build_ids, dependencies: [core, llvm], kwargs: as_module)
  modules += generator
endif
foreach name, engine : engines
  modules += shared_module('lockstep-' + name, engine[0], dependencies: [core, engine[1]], kwargs: as_module,
                           c_args: '-DLKS_ENGINE_LIBRARY="@0@"'.format(engine[2]))
endforeach
# This one is preloaded into mpirun, which has no sanitizer.
modules += shared_module('lockstep-loopback', 'tools/loopback/loopback.c', c_args: '-fno-sanitize=all',
                         link_args: '-fno-sanitize=all', install: true, install_dir: module_folder)

# The two libraries are the core's objects, with only what lockstep.h declares left visible.
soversion = 0
shared = shared_library('lockstep', link_whole: core_library, dependencies: core_dependencies, link_args: only_lks_symbols,
                        version: meson.project_version(), soversion: soversion, install: true)
public_object = custom_target('public-object', input: core_library, output: 'lockstep.o',
                              command: [find_program('packaging/hide-internals.sh'), find_program('objcopy'),
                                        '@INPUT@', '@OUTPUT@', cc.cmd_array()])
static = static_library('lockstep', public_object, install: true)
# The same API without the compiler, for bundles. That it links shows that the runtime needs nothing of the compiler's.
shared_runtime = shared_library('lockstep-runtime', 'api/without_compiler.c', link_whole: runtime_objects,
                                include_directories: includes, dependencies: core_dependencies,
                                gnu_symbol_visibility: 'hidden', link_args: [only_lks_symbols, '-Wl,--gc-sections'],
                                version: meson.project_version(), soversion: soversion, install: true)
meson.override_dependency('lockstep', declare_dependency(link_with: shared, include_directories: public_includes))
meson.override_dependency('lockstep-runtime',
                          declare_dependency(link_with: shared_runtime, include_directories: public_includes))

subdir('tools')

from_bindir_to_prefix = ''
foreach level : get_option('bindir').split('/')
  from_bindir_to_prefix = from_bindir_to_prefix / '..'
endforeach

# Declared here so that it is built as build/lockstep. It sees the public headers alone.
lockstep = executable('lockstep', command_sources, include_directories: public_includes,
                      implicit_include_directories: false, link_with: core_library,
                      dependencies: [dependency('jansson'), dependency('libutf8proc'), dependency('threads')],
                      install: true,
                      install_rpath: '$ORIGIN' / from_bindir_to_prefix / module_folder)

# The command, and the library that Python loads, without the tests.
alias_target('command', lockstep, shared, shared_runtime, modules)

subdir('packaging')
if get_option('wheel')
  subdir('python')
endif

executable('benchmark-epoch', 'tools/benchmarks/epoch.c', include_directories: public_includes,
           implicit_include_directories: false, link_with: core_library, build_by_default: false)

is_fuzzing = '-fsanitize=fuzzer-no-link' in get_option('c_args')
if is_fuzzing
  subdir('tests/end_to_end/fuzz')
elif get_option('tests') and get_option('llvm') and not meson.is_subproject()
  subdir('tests')
endif
