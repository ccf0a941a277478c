launcher_sources += files(
  'checkout.c',
  'copy.c',
  'losses.c',
  'merges.c',
  'new_task.c',
  'removal.c',
  'setup.c',
  'submodules.c',
  'transcripts.c',
)
