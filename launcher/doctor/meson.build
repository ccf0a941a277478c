launcher_sources += files('probes.c')
