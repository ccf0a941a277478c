launcher_sources += files(
  'drain.c',
  'enter_socket.c',
  'fusermount.c',
  'home.c',
  'job.c',
  'keeper.c',
  'probes.c',
  'relay.c',
  'serve.c',
  'session.c',
  'supervisor.c',
)
