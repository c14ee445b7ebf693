subdir('cluster')
subdir('collective')

runtime_sources += files(
  'device/thread_pool.c',
  'device/trace.c',
  'device/cpu/builtins.c',
  'device/cpu/group.c',
  'device/cpu/instance.c',
  'device/cpu/workspace.c',
  'device/cpu/loader.c',
  'device/cpu/ranking.c',
  'device/cpu/sort.c',
  'device/cpu/stealing.c',
  'device/cuda/blas.c',
  'device/cuda/dnn.c',
  'device/cuda/drive.c',
  'device/cuda/gpu.c',
  'device/cuda/group.c',
  'device/cuda/issue.c',
  'device/cuda/step.c',
  'execution/assign_gpus.c',
  'execution/devices.c',
  'execution/executor.c',
  'execution/mirrors.c',
  'execution/nccl_support.c',
  'execution/target.c',
)
