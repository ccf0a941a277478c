launcher_sources += files(
  'options.c',
  'output.c',
  'work.c',
)
