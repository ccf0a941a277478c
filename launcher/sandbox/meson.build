configure_file(output: 'build-config.h',
  configuration: {'WSFS_SANITIZED': get_option('b_sanitize') == 'none' ? 0 : 1})

compile_filters = executable('compile-filters', 'filters.c',
  c_args: strict, include_directories: top, dependencies: [glib, seccomp])

launcher_sources += custom_target('filters-bpf.h',
  output: 'filters-bpf.h', command: compile_filters, capture: true)

launcher_sources += files(
  'cache.c',
  'channel.c',
  'client.c',
  'command.c',
  'enter.c',
  'graft.c',
  'init.c',
  'landlock.c',
  'mountpoint.c',
  'namespaces.c',
  'process.c',
  'request.c',
  'root.c',
  'tree.c',
)
