launcher_sources += files('held_changes.c', 'worker_process.c', 'worker_rights.c')
