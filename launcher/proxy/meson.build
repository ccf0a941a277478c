gio = dependency('gio-2.0', version: '>= 2.72', include_type: 'system')

proxy_lib = static_library('proxy',
  'body.c', 'confine.c', 'connection.c', 'dial.c', 'dns.c', 'fields.c', 'forward.c', 'http.c',
  'listener.c', 'publish.c', 'refusals.c', 'resets.c', 'side.c', 'sockets.c', 'stream.c',
  'upstream.c',
  c_args: strict, dependencies: [policy, gio, threads])
proxy = declare_dependency(link_with: [proxy_lib, launcher_lib, fs_lib], dependencies: [policy, gio, threads])

executable('wsfs-proxy', 'main.c',
  c_args: strict, dependencies: proxy, install: true, install_dir: proxy_dir)
