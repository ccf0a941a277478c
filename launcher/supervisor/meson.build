launcher_sources += files(
  'allow.c',
  'enter_socket.c',
  'home.c',
  'job.c',
  'relay.c',
  'requests.c',
  'session.c',
  'streams.c',
  'supervisor.c',
)
