launcher_sources += files(
  'errand.c',
  'remote.c',
  'signing.c',
)
