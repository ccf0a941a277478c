launcher_sources += files(
  'address.c',
  'agent_programs.c',
  'bwrap.c',
  'bwrap_flags.c',
  'declared.c',
  'devices.c',
  'endpoints.c',
  'environment.c',
  'explanation.c',
  'git_access.c',
  'grants.c',
  'host.c',
  'hostpath.c',
  'links.c',
  'mounts.c',
  'narrow.c',
  'net.c',
  'placement.c',
  'plan.c',
  'planner.c',
  'programs.c',
  'registries.c',
  'searchpath.c',
  'seeds.c',
  'shortcuts.c',
  'sockets.c',
  'ssh.c',
  'system.c',
  'task_agents.c',
  'tools.c',
  'user_gitconfig.c',
  'widen.c',
)

# wsfs finds wsfs-proxy by a relative path, so an installation can be moved.
proxy_dir = get_option('prefix') / get_option('libexecdir') / 'wsfs'
proxy_parts = proxy_dir.split('/')
way = []
common = 0
foreach part : (get_option('prefix') / get_option('bindir')).split('/')
  if way.length() == 0 and part == proxy_parts.get(common, '/')
    common += 1
  else
    way += '..'
  endif
endforeach
foreach i : range(common, proxy_parts.length())
  way += proxy_parts[i]
endforeach

configure_file(output: 'install.h',
  configuration: {'INSTALL_BINDIR_TO_PROXY_DIR': '"@0@"'.format('/'.join(['.'] + way))})
