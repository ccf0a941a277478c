launcher_sources += files(
  'catalog.c',
  'git.c',
  'link.c',
  'live.c',
  'locate.c',
  'paths.c',
  'program.c',
  'runs.c',
  'store.c',
  'subtree.c',
  'task.c',
  'workspace.c',
)
