gio = dependency('gio-2.0', version: '>= 2.72', include_type: 'system')

# The journal's writer is built again with a section for each function, so that the linker can drop
# its observer of the view, and with that the whole of the policy.
proxy_lib = static_library('proxy',
  'address.c', 'confine.c', 'connection.c', 'dial.c', 'http.c', 'listener.c', 'stream.c', 'upstream.c',
  '../../fs/record/journal.c',
  c_args: [strict, '-ffunction-sections'], dependencies: [policy, gio, threads])
proxy = declare_dependency(link_with: [proxy_lib, launcher_lib], link_args: '-Wl,--gc-sections',
  dependencies: [policy, gio, threads])

executable('wsfs-proxy', 'main.c',
  c_args: strict, dependencies: proxy, install: true, install_dir: proxy_dir)
