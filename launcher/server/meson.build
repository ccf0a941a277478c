launcher_sources += files(
  'drain.c',
  'held_store.c',
  'saving.c',
  'serve.c',
)
