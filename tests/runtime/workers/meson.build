usable = {'gloo': engines.has_key('gloo'),
          'mpi': engines.has_key('mpi') and find_program('mpirun', required: false).found()}

embedders = []
if engines.has_key('mpi')
  embedders += executable('communicator', 'communicator.c', dependencies: [core, mpi],
                          link_args: find_modules)
endif

# Each suite, and the engines that it runs on.
foreach name, wanted : {'results': ['gloo', 'mpi'], 'faults': ['gloo', 'mpi'], 'tf_config': ['gloo'], 'launch': ['mpi'],
                        'collectives': ['gloo', 'mpi'], 'networks': ['gloo', 'mpi'], 'strangers': ['gloo'],
                        'gpus': ['gloo'], 'exact': ['gloo', 'mpi']}
  program = executable('test-' + name, name + '.c', link_with: test_helpers, dependencies: [core, check])
  foreach engine : wanted
    title = 'workers/@0@-@1@'.format(name, engine)
    env = {'LOCKSTEP_BUILD': meson.project_build_root(), 'LOCKSTEP_CACHE': meson.project_build_root() / 'test-cache',
           'CK_DEFAULT_TIMEOUT': '120'}
    if not usable[engine] or (name == 'gpus' and not has_simulated_gpu)
      test(title, find_program('sh'), args: ['-c', 'echo "needs its engine, and for GPUs the simulator"; exit 77'])
    else
      test(title, program, workdir: meson.project_source_root(), timeout: 600,
           env: (name == 'gpus' ? simulated_gpu_env : env) + {'LOCKSTEP_ENGINE': engine},
           depends: [lockstep, modules, embedders, name == 'gpus' ? simulated_gpu : []])
    endif
  endforeach
endforeach
