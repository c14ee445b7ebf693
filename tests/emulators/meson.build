# Instruction sets that this machine lacks; see README.md.
aarch64_server = custom_target('aarch64-server', output: 'aarch64-server', command: [find_program('build-server'), '@OUTPUT@'],
                               depend_files: ['aarch64_server.c', 'protocol.h'], depends: runtime_objects,
                               build_by_default: true)

emulators = declare_dependency(
  link_whole: static_library('test-emulators', 'aarch64.c', 'amx.c', 'emulators.c', dependencies: core,
                             c_args: '-DAARCH64_SERVER="@0@"'.format(aarch64_server.full_path())),
  link_args: ['-Wl,--wrap=lks_runs_here', '-Wl,--wrap=lks_open_cpu_group', '-Wl,--wrap=sigfillset'])

emulated_command = executable('lockstep-emulated', objects: lockstep.extract_all_objects(recursive: false),
                              dependencies: [emulators, core], link_args: find_modules)

foreach name, cpus : {'neon': ['neon'], 'matrix_units': ['neon_bf16', 'amx']}
  program = executable('test-emulators-' + name, name + '.c', link_with: test_helpers, dependencies: [emulators, core, check])
  foreach cpu : cpus
    test('emulators' / cpu, program, workdir: meson.project_source_root(), timeout: 600,
         depends: [aarch64_server, emulated_command, lockstep, generator],
         env: {'TEST_CPU': cpu, 'LOCKSTEP_BUILD': meson.project_build_root(), 'CK_DEFAULT_TIMEOUT': '120',
               'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache'})
  endforeach
endforeach

exact_orders = executable('test-backends-exact_orders', '../backends/exact_orders.c', link_with: test_helpers,
                          dependencies: [emulators, core, check])
foreach name, cpu : {'backends/exact_orders': {}, 'emulators/exact_orders': {'TEST_CPU': 'neon'}}
  test(name, exact_orders, timeout: 600, depends: [aarch64_server, generator],
       env: cpu + {'CK_DEFAULT_TIMEOUT': '120', 'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache'})
endforeach
