launcher_sources += files(
  'effect.c',
  'history.c',
  'recorder.c',
  'review.c',
)
