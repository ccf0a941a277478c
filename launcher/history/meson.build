launcher_sources += files(
  'effect.c',
  'history.c',
  'progress.c',
  'recorder.c',
  'review.c',
)
