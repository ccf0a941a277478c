launcher_sources += files(
  'catalog.c',
  'link.c',
  'live.c',
  'locate.c',
  'paths.c',
  'store.c',
  'workspace.c',
)
