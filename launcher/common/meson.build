launcher_sources += files(
  'activity.c',
  'options.c',
  'output.c',
  'recorder.c',
  'work.c',
)
