launcher_sources += files('fusermount.c', 'keeper.c')
