suites += [
  'backends/fusion',
  'backends/kernels',
  'backends/long_sums',
  'backends/onnx',
  'backends/ops',
  'backends/ops_compiled',
  'backends/ops_math',
  'backends/ops_padding',
  'backends/prefetches',
  'backends/programs',
  'backends/skinny',
  'backends/sum_order',
]
