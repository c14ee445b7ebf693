# It sees only the frozen headers.
promised_client = executable('promised-client', 'client.c', include_directories: 'include', link_with: shared,
                             link_args: '-Wl,--disable-new-dtags')
foreach promise : ['abi', 'client', 'commands', 'language', 'python']
  test('promised_' + promise, find_program('run'), args: [meson.project_build_root(), promise], timeout: 600,
       depends: [lockstep, shared, generator, promised_client])
endforeach
