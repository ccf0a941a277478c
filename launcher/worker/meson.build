launcher_sources += files(
  'accept.c',
  'checkpoint.c',
  'closing.c',
  'discard.c',
  'held_list.c',
  'held_report.c',
  'held_worth.c',
  'journal.c',
  'log.c',
  'own_run.c',
)
subdir('history')
