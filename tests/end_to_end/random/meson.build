# Random programs against the interpreter; see README.md.
wrapped = []
foreach name : ['all_reduce', 'batch_norm', 'contraction', 'elementwise', 'reduction', 'scatter', 'sequence', 'sparse', 'view']
  wrapped += '-Wl,--wrap=lks_eval_' + name
endforeach
foreach name : ['fix_orders', 'slice_rows', 'slice_bulk', 'block_rows', 'sparse_updates', 'fuse']
  wrapped += '-Wl,--wrap=lks_pass_' + name
endforeach
wrapped += '-Wl,--wrap=lks_describe_target'

random_programs = executable('random-programs', files(
  'configurations.c',
  'coverage.c',
  'devices.c',
  'examine.c',
  'generate.c',
  'inputs.c',
  'main.c',
  'named.c',
  'operands.c',
  'record.c',
  'reference.c',
  'run.c',
  'shake.c',
  'shrink.c',
  'trial.c',
  'write_axes.c',
  'write_checks.c',
  'write_control.c',
  'write_elementwise.c',
  'write_extremes.c',
  'write_layers.c',
  'write_long_sums.c',
  'write_replicas.c',
  'write_tables.c',
  'write_variables.c',
  'writer.c',
), link_with: test_helpers, dependencies: [emulators, core, check], link_args: wrapped)

# What the generator once found, shrunk.
cases = files(
  'cases/half_a_mask.mir',
  'cases/half_a_mask_on_first_cpu.mir', # AVX2 is the second only beside AVX-512
  'cases/half_scatter_into_rows.mir',
  'cases/half_sparse_gradient.mir',
  'cases/max_of_equal_lanes.mir',
  'cases/max_gradient_in_a_loop.mir',
  'cases/norm_of_no_rows.mir',
)

random_env = {'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache'}
sanitized = get_option('b_sanitize') != 'none'
test('random', random_programs, args: ['--count', sanitized ? '15' : '40', cases],
     env: random_env, depends: generator, timeout: 600)
test('random/exact', random_programs, args: ['--exact', '--count', sanitized ? '12' : '90'],
     env: random_env, depends: generator, timeout: 600)
if not sanitized
  test('random/exact_neon', random_programs, args: ['--exact', '--emulate', 'neon', '--first', '100', '--count', '12',
                                                     files('cases/prologue_under_qemu.mir')],
       env: random_env, depends: [aarch64_server, generator], timeout: 600)
  test('random/exact_control', find_program('sh'), env: random_env, depends: generator, timeout: 600,
       args: ['-c', '"$0" --exact --control --stop --count 20 | grep "other bits"', random_programs])
  test('random/every_op', random_programs, args: ['--interpret', '--strict', '--count', '300'], timeout: 600)
  test('random/onnx', random_programs, args: ['--onnx', '--count', '40'], workdir: meson.project_source_root(),
       env: {'LOCKSTEP_BUILD': meson.project_build_root()}, timeout: 600)
  foreach cpu, arguments : {'neon': ['--count', '8'], 'neon_bf16': ['--bf16', '--count', '3'], 'amx': ['--bf16', '--count', '3']}
    test('random' / cpu, random_programs, args: ['--emulate', cpu, arguments], env: random_env,
         depends: [aarch64_server, generator], timeout: 600)
  endforeach
endif
if has_simulated_gpu
  test('random/gpu', random_programs, args: ['--first', '1', '--count', '4', '--gpu', '1'], env: simulated_gpu_env,
       depends: [simulated_gpu, generator], timeout: 600)
  test('random/exact_gpu', random_programs, args: ['--exact', '--first', '200', '--count', '4', '--gpu', '1'],
       env: simulated_gpu_env, depends: [simulated_gpu, generator], timeout: 600)
else
  test('random/gpu', find_program('sh'), args: ['-c', 'echo "needs the simulated GPU"; exit 77'])
endif
