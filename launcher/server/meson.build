launcher_sources += files(
  'held_store.c',
  'saving.c',
  'serve.c',
)
