launcher_sources += files(
  'accept.c',
  'checkpoint.c',
  'closing.c',
  'discard.c',
  'held_report.c',
  'log.c',
  'own_run.c',
)
subdir('history')
