# The simulated GPU; see README.md. A test opts in with `env: simulated_gpu_env, depends: simulated_gpu`.
simulated_gpu = []
simulated_gpu_env = {'LD_LIBRARY_PATH': meson.current_build_dir(), 'LOCKSTEP_BUILD': meson.project_build_root(),
                     'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache', 'CK_DEFAULT_TIMEOUT': '120'}

toolkit_folder = get_option('cuda')
toolkit_arguments = ['-isystem', toolkit_folder / 'include']
kernel_compiler = find_program('g++', required: false)
has_toolkit = import('fs').is_dir(toolkit_folder) and cc.compiles('''
  #include <cublasLt.h>
  #include <cuda.h>
  #include <cudnn.h>
  #include <nccl.h>
  #include <nvrtc.h>
  _Static_assert(CUDA_VERSION / 1000 == 13 && CUDNN_MAJOR == 9, "");''',
  args: toolkit_arguments, name: 'the headers of CUDA 13, cuDNN 9 and NCCL')
has_simulated_gpu = has_toolkit and kernel_compiler.found() and host_machine.cpu_family() == 'x86_64'

if not has_simulated_gpu
  test('gpu/rules', find_program('sh'), args: ['-c', 'echo "needs x86-64, g++ and the CUDA headers"; exit 77'])
  subdir_done()
endif

toolkit = declare_dependency(compile_args: toolkit_arguments, include_directories: includes, dependencies: core_dependencies)

# The inner loops stay fast in every build, and the sanitizers can't follow a switch of stacks.
unchecked = ['-O3', '-fno-sanitize=all', '-fcf-protection=none']
threads = static_library('sim-threads', 'driver/access.c', 'driver/block.c', 'driver/matrices.c', 'driver/memory.c',
                         c_args: unchecked, dependencies: toolkit, pic: true)
arithmetic = static_library('sim-arithmetic', '../../support/dtype.c', 'libraries/convolution.c', 'libraries/gemm.c',
                            'libraries/meeting.c', 'libraries/tensor.c', c_args: unchecked, dependencies: toolkit, pic: true)

# Like the real ones, the libraries keep their state through dlclose.
stand_in = {'dependencies': toolkit, 'link_args': ['-Wl,-z,nodelete', '-Wl,-Bsymbolic-functions']}
driver = shared_library('cuda', files(
  'driver/calls.c',
  'driver/capture.c',
  'driver/conditional.c',
  'driver/context.c',
  'driver/copy.c',
  'driver/event.c',
  'driver/graph.c',
  'driver/module.c',
  'driver/status.c',
  'driver/stream.c',
  'driver/work.c',
), link_whole: threads, soversion: 1, kwargs: stand_in)
stand_ins = [driver]
sonames = ['cuda:1']

places = ['-DSIM_FOLDER="@0@"'.format(meson.current_build_dir()),
          '-DSIM_PRELUDE="@0@"'.format(meson.current_source_dir() / 'prelude.hpp'),
          '-DSIM_PTX="@0@"'.format(meson.current_source_dir() / 'ptx.hpp'),
          '-DSIM_COMPILER="@0@"'.format(kernel_compiler.full_path())]
nvrtc_sources = files('libraries/assembly.c', 'libraries/compile.c', 'libraries/nvrtc.c')
foreach name, library : {
  'cublas': [13, 'libraries/cublas.c'],
  'cublasLt': [13, 'libraries/cublas_lt.c'],
  'cudnn': [9, ['libraries/cudnn_attention.c', 'libraries/cudnn_backend.c', 'libraries/cudnn_convolutions.c',
                'libraries/cudnn_objects.c', 'libraries/cudnn_ops.c']],
  'nccl': [2, 'libraries/nccl.c'],
  'nvrtc': [13, nvrtc_sources],
}
  stand_ins += shared_library(name, library[1], soversion: library[0], link_with: [arithmetic, driver], kwargs: stand_in,
                              c_args: places)
  sonames += '@0@:@1@'.format(name, library[0])
endforeach

# without/NAME holds an empty file under that library's name, at which dlopen gives up.
simulated_gpu = stand_ins + custom_target('sim-without', output: 'without', build_by_default: true, command: [
  'sh', '-c', 'for it; do mkdir -p "$0/${it%:*}" && : > "$0/${it%:*}/lib${it%:*}.so.${it#*:}"; done', '@OUTPUT@', sonames])
subdir('cuda12')

rules = executable('test-gpu-rules', files(
  '../helpers/main.c',
  '../helpers/suite_folder.c',
  'rules/collectives.c',
  'rules/graphs.c',
  'rules/kernels.c',
  'rules/libraries.c',
  'rules/matrices.c',
  'rules/streams.c',
  'rules/suite.c',
), link_with: stand_ins, dependencies: [toolkit, check])
test('gpu/rules', rules, env: simulated_gpu_env, depends: simulated_gpu, workdir: meson.project_source_root(), timeout: 600)
