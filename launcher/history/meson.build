launcher_sources += files(
  'effect.c',
  'held_list.c',
  'history.c',
  'progress.c',
  'recorder.c',
  'review.c',
)
