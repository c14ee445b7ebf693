# The CUDA C that generated code builds on becomes C strings.
cuda_sources = configuration_data()
foreach name, file : {'prelude': 'prelude.cuh', 'steer': 'steer.cuh', 'tensor_cores': 'tensor_cores.cuh',
                      'scan': 'scan.cuh', 'sort': 'sort.cuh', 'scatter': 'scatter.cuh', 'attention': 'attention.cuh',
                      'tensor_product': 'tensor_product.cuh', 'halves': 'halves.cuh', 'estimates': 'estimates.cuh',
                      'widen': 'widen.cuh', 'math': '../../support/portable_math.c'}
  text = import('fs').read(file).replace('\\', '\\\\').replace('"', '\\"')
  cuda_sources.set('LKS_CUDA_' + name.to_upper(), '"' + text.replace('\n', '\\n') + '"')
endforeach
configure_file(output: 'sources.h', configuration: cuda_sources)

compiler_sources += files(
  'attention.c',
  'gemm.c',
  'layout.c',
  'loops.c',
  'product.c',
  'program.c',
  'scan.c',
  'scatter.c',
  'sort.c',
  'sweeps.c',
  'tensor_product.c',
  'transpose.c',
  'values.c',
  'writer.c',
)
