launcher_sources += files(
  'held_list.c',
  'history.c',
)
