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

foreach name : ['neon']
  program = executable('test-emulators-' + name, name + '.c', link_with: test_helpers, dependencies: [emulators, core, check])
  test('emulators' / name, program, workdir: meson.project_source_root(), timeout: 600,
       depends: [aarch64_server, emulated_command, lockstep, generator],
       env: {'LOCKSTEP_BUILD': meson.project_build_root(), 'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache',
             'CK_DEFAULT_TIMEOUT': '120'})
endforeach
