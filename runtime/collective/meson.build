runtime_sources += files(
  'communicator.c',
  'meeting.c',
  'waiting.c',
  'copies/copies.c',
  'hosted/hosted.c',
  'hosted/progress_thread.c',
  'nccl/nccl.c',
  'relay/relay.c',
)

# Each engine that can be built, as [sources, dependency, what `lockstep devices` calls it].
engines = {}

crypto = dependency('libcrypto', required: get_option('mpi').enabled() or get_option('gloo').enabled())

mpi = dependency('ompi-c', required: get_option('mpi'), include_type: 'system')
if mpi.found() and crypto.found()
  engines += {'mpi': [files('mpi/engine.c', 'mpi/start.c', '../cluster/hmac.c'), [mpi, crypto], 'Open MPI ' + mpi.version()]}
endif

if add_languages('cpp', required: get_option('gloo'), native: false)
  gloo = meson.get_compiler('cpp').find_library('gloo', has_headers: 'gloo/allgatherv.h', required: get_option('gloo'))
  if gloo.found() and crypto.found()
    gloo_sources = files('gloo/rendezvous.c', 'gloo/handshake.c', 'gloo/engine.c', 'gloo/mesh.cpp', 'gloo/socket.c',
                         'gloo/transport.cpp', '../cluster/hmac.c')
    engines += {'gloo': [gloo_sources, [gloo, crypto], 'Gloo']}
  endif
endif
