launcher_sources += files(
  'broker.c',
  'pushed.c',
  'reflog.c',
  'refs.c',
  'remote.c',
  'signing.c',
)
