# The tests find the modules in the build's root. An old-style path also serves the sanitizers' own dlopen.
find_modules = '-Wl,--disable-new-dtags,-rpath,' + meson.project_build_root()
check = declare_dependency(dependencies: dependency('check'), link_args: find_modules)

# Each suite is tests/NAME.c, which defines test_suite().
suites = []
foreach folder : ['support', 'executable', 'frontend', 'passes', 'backends', 'compiler', 'runtime', 'data', 'model', 'train',
                  'api', 'tools', 'end_to_end']
  subdir(folder)
endforeach

test_helpers = static_library('test-helpers', files(
  'helpers/api.c',
  'helpers/cases.c',
  'helpers/command.c',
  'helpers/compiled.c',
  'helpers/datasets.c',
  'helpers/feeds.c',
  'helpers/differences.c',
  'helpers/files.c',
  'helpers/loaded.c',
  'helpers/main.c',
  'helpers/simulator.c',
  'helpers/onnx_runtime.c',
  'helpers/op_case.c',
  'helpers/op_known.c',
  'helpers/op_tables.c',
  'helpers/programs.c',
  'helpers/run.c',
  'helpers/suite_folder.c',
  'helpers/tensor.c',
  'helpers/workers.c',
), dependencies: [core, check])

wrap_allocations = []
foreach name : ['malloc', 'calloc', 'realloc', 'aligned_alloc', 'posix_memalign', 'strdup', 'mmap64', 'lks_alloc',
                'lks_duplicate', 'lks_grow']
  wrap_allocations += '-Wl,--wrap=' + name
endforeach

wrapped = {'api/memory': wrap_allocations,
           'compiler/warm_start': ['-Wl,--wrap=lks_read_archived_module', '-Wl,--wrap=lks_load_units',
                                   '-Wl,--wrap=lks_run_passes', '-Wl,--wrap=lks_interpret']}

# The longest suites start first, so that no core idles at the end.
priorities = {'compiler/nvrtc': 3, 'runtime/cuda/kernels': 2, 'runtime/cuda/cases': 2, 'runtime/cuda/faults': 2,
              'runtime/cuda/steps': 1, 'end_to_end/cases': 1, 'end_to_end/examples': 1, 'backends/ops_compiled': 1,
              'backends/programs': 1, 'passes/spmd/replicas': 1}

# The suites share compiled code, and .ci/run shares it between builds. These keep their own, so that in every build
# something runs the code generator on every op.
compile_afresh = ['runtime/executor', 'backends/fusion', 'backends/ops_compiled', 'backends/programs']

fine_tune = executable('fine-tune', '../examples/fine_tune/tune.c', include_directories: public_includes,
                       link_with: shared_runtime, link_args: find_modules)

test_programs = {}
foreach name : suites
  program = executable('test-' + name.replace('/', '-'), name + '.c', link_with: test_helpers, dependencies: [core, check],
                       link_args: wrapped.get(name, []))
  test_programs += {name: program}
  cache = meson.project_build_root() / (name in compile_afresh ? 'own-test-cache' : 'test-cache')
  test(name, program, workdir: meson.project_source_root(), timeout: 600, depends: [lockstep, generator, fine_tune],
       env: {'LOCKSTEP_BUILD': meson.project_build_root(), 'LOCKSTEP_CACHE': cache, 'CK_DEFAULT_TIMEOUT': '120'},
       priority: priorities.get(name, 0))
endforeach

test('includes', find_program('includes.sh'))
test('data/peers', find_program('data/peers.sh'), args: lockstep, timeout: 600)
test('data/tokenizer_peers', find_program('helpers/with-python'), timeout: 600, depends: generator,
     args: ['numpy, tokenizers', files('data/tokenizer_peers.py'), lockstep],
     env: {'LOCKSTEP_BUILD': meson.project_build_root(), 'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache'})

# These are built here for the linters' sake. install.sh builds the examples as a user would, and runs them.
line_bundle = custom_target('line-bundle', input: '../examples/embed/line.mir', depends: modules,
                            output: ['line.h', 'libline.so', 'line.safetensors'],
                            command: [lockstep, 'export', '@INPUT@', '-o', '@OUTDIR@', '--replicas', '1'],
                            env: {'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache',
                                  'ASAN_OPTIONS': 'intercept_tls_get_addr=0'})
executable('embed-train', '../examples/embed/train.c', include_directories: public_includes, link_with: shared)
executable('embed-bundled', '../examples/embed/bundled.c', line_bundle,
           include_directories: public_includes, link_with: shared)
executable('benchmark-embedding', '../tools/benchmarks/embedding.c', include_directories: public_includes,
           link_with: shared)
# A sanitized library can't be linked into a plain program.
if get_option('b_sanitize') == 'none'
  test('symbols', find_program('symbols.sh'), args: [core_library, shared, shared_runtime, modules])
  other_llvm = executable('test-other_llvm', 'compiler/other_llvm.c', include_directories: public_includes, link_with: shared,
                          dependencies: cc.find_library('dl', required: false))
  foreach when : ['first', 'later']
    test('compiler/other_llvm_' + when, other_llvm, args: when, depends: generator)
  endforeach
  test('install', find_program('end_to_end/install.sh'), args: [meson.project_build_root()], workdir: meson.project_source_root(),
       depends: [shared, shared_runtime, static, lockstep, modules, manuals], timeout: 600)
  test('onnx/operators', find_program('end_to_end/onnx/run'), args: [meson.project_build_root(), '--share', '0.05'],
       depends: [lockstep, shared, modules], timeout: 1800)
  test('importing', find_program('helpers/with-python'), depends: [lockstep, shared, modules], timeout: 600,
       args: ['onnx, onnxruntime', '-m', 'unittest', 'discover', '-s', meson.current_source_dir() / 'end_to_end/importing'],
       env: {'LOCKSTEP_BUILD': meson.project_build_root(), 'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache',
             'LOCKSTEP_LIBRARY': shared.full_path(), 'PYTHONPATH': meson.project_source_root() / 'python'})
  test('docs', find_program('end_to_end/docs/run'), args: meson.project_build_root(), protocol: 'tap',
       depends: [shared, shared_runtime, static, lockstep, modules, manuals], timeout: 600)
endif

test('python', find_program('../python/tests/run'), args: meson.project_build_root(), depends: [shared, modules],
     timeout: 600)

subdir('emulators')
subdir('end_to_end/fuzz')
subdir('gpu')
subdir('promises')
subdir('runtime/workers')
subdir('end_to_end/random')

# The GPU back end, on the simulated GPU.
foreach part : ['attention', 'cases', 'elements', 'exact', 'exchanges', 'export', 'faults', 'kernels', 'plan',
                'products', 'scatters', 'steps', 'uploads']
  name = 'runtime/cuda' / part
  program = executable('test-runtime-cuda-' + part, name + '.c', link_with: test_helpers, dependencies: [core, check])
  if has_simulated_gpu
    test(name, program, workdir: meson.project_source_root(), timeout: 600, env: simulated_gpu_env,
         depends: [simulated_gpu, lockstep, generator], priority: priorities.get(name, 0))
  else
    test(name, find_program('sh'), args: ['-c', 'echo "needs the simulated GPU"; exit 77'])
  endif
endforeach

if has_simulated_gpu
  test('tools/gpu_check', find_program('tools/gpu_check.py'), timeout: 600, env: simulated_gpu_env, depends: [simulated_gpu, lockstep])
  foreach name : ['api/cancel', 'api/guest', 'backends/sum_order', 'model/named_sizes']
    test('runtime/cuda' / name.split('/')[1], test_programs[name], timeout: 600, env: simulated_gpu_env + {'TEST_ON_GPU': '1'},
         depends: [simulated_gpu, generator])
  endforeach
endif

# Against NVIDIA's own compiler, headers and libraries.
gpu_nvrtc = executable('test-compiler-nvrtc', 'compiler/nvrtc.c', link_with: test_helpers, dependencies: [core, check])
if has_toolkit
  gpu_abi = executable('test-runtime-cuda-abi', 'runtime/cuda/abi.c', link_with: test_helpers, dependencies: [core, check],
                       c_args: toolkit_arguments + ['-DTOOLKIT="@0@"'.format(toolkit_folder)])
  test('runtime/cuda/abi', gpu_abi, env: {'CK_DEFAULT_TIMEOUT': '120'}, timeout: 600)
  if cc.has_header_symbol('cudnn.h', 'CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION', args: toolkit_arguments)
    real_dnn = executable('test-runtime-cuda-real_dnn', 'runtime/cuda/real_dnn.c', link_with: test_helpers,
                          dependencies: [core, check], c_args: toolkit_arguments + ['-DTOOLKIT="@0@"'.format(toolkit_folder)])
    test('runtime/cuda/real_dnn', real_dnn, env: {'CK_DEFAULT_TIMEOUT': '120'}, timeout: 600)
  endif
  test('compiler/nvrtc', gpu_nvrtc, workdir: meson.project_source_root(), timeout: 900, suite: 'nvrtc',
       priority: priorities['compiler/nvrtc'],
       env: {'CK_DEFAULT_TIMEOUT': '300', 'LOCKSTEP_BUILD': meson.project_build_root()})
else
  foreach name : ['runtime/cuda/abi', 'compiler/nvrtc']
    test(name, find_program('sh'), args: ['-c', 'echo "needs CUDA 13, cuDNN 9 and NCCL"; exit 77'])
  endforeach
endif
