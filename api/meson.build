subdir('hub')

runtime_sources += files(
  'call.c',
  'call_replicas.c',
  'dlpack.c',
  'files.c',
  'info/file.c',
  'info/info.c',
  'info/job.c',
  'info/json.c',
  'info/machine.c',
  'info/model.c',
  'label_outputs.c',
  'made_up_inputs.c',
  'open.c',
  'text_options.c',
  'trace.c',
  'write_vocabulary.c',
)

compiler_sources += files(
  'architecture.c',
  'emit.c',
  'plan.c',
  'export/bundle.c',
  'export/contents.c',
  'export/elf.c',
  'export/export.c',
  'export/files.c',
  'export/onnx.c',
  'export/onnx_files.c',
  'export/ranges.c',
  'import/import.c',
  'import/onnx.c',
)
