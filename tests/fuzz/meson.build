fuzz_targets = files('data.c', 'mutator.c', 'programs.c', 'saved.c', 'targets.c', 'workers.c',
                     '../../runtime/workers/gloo/door.c', '../../runtime/workers/gloo/socket.c')
fuzz_link_args = ['-Wl,--wrap=lks_listen_at', '-Wl,--wrap=lks_connect_to']

# tools/fuzz configures such a build, which has no other tests.
if is_fuzzing
  executable('fuzzer', 'fuzzer.c', fuzz_targets, dependencies: core, link_args: fuzz_link_args + '-fsanitize=fuzzer')
else
  # fuzzer.c is here for the linters' sake.
  program = executable('test-fuzz', 'replay.c', 'fuzzer.c', fuzz_targets, link_with: test_helpers,
                       dependencies: [core, check], link_args: fuzz_link_args)
  test('fuzz', program, workdir: meson.project_source_root(), timeout: 600, env: {'CK_DEFAULT_TIMEOUT': '120'})
endif
