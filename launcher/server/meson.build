launcher_sources += files(
  'saving.c',
  'serve.c',
)
