launcher_sources += files(
  'broker.c',
  'pushed.c',
  'remote.c',
  'signing.c',
)
