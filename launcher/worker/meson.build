launcher_sources += files(
  'accept.c',
  'own_run.c',
)
