launcher_sources = []
foreach folder : ['store', 'plan', 'sandbox', 'net', 'common', 'server', 'worker',
                  'delegate', 'supervisor', 'keeper', 'doctor', 'broker', 'task', 'check']
  subdir(folder)
endforeach

launcher_lib = static_library('launcher', launcher_sources,
  c_args: strict, dependencies: [fs, json])
launcher = declare_dependency(link_with: launcher_lib, dependencies: [fs, json])
subdir('proxy')
subdir('cli')

wsfs = executable('wsfs', cli_sources, c_args: strict, dependencies: launcher, install: true)
install_symlink('wsfs-bwrap', pointing_to: 'wsfs', install_dir: get_option('bindir'))
