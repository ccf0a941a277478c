launcher_sources += files(
  'new_task.c',
  'progress.c',
  'removal.c',
)
