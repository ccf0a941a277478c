launcher_sources += files(
  'options.c',
  'output.c',
  'recorder.c',
  'work.c',
)
