datadir = get_option('datadir')

# They are made by running the program.
if not meson.is_cross_build()
  custom_target('completions', output: ['wsfs', '_wsfs', 'wsfs.fish'],
    command: [find_program('make-completions'), wsfs, '@OUTDIR@'],
    depend_files: files('helptext.py', 'completion/choose.sh', 'completion/bash', 'completion/zsh',
      'completion/fish'),
    install: true, install_dir: [datadir / 'bash-completion' / 'completions',
      datadir / 'zsh' / 'site-functions', datadir / 'fish' / 'vendor_completions.d'])
endif

foreach page : [
  ['reference.md', 'wsfs', '1', 'run coding agents in guarded views of a repository'],
  ['rules.md', 'wsfs-rules', '5', 'what a wsfs sandbox may see and change'],
]
  custom_target(page[1] + '-man', input: '../docs' / page[0], output: page[1] + '.' + page[2],
    command: [find_program('make-man'), '@INPUT@', page[1], page[2], meson.project_version(), page[3]],
    capture: true, install: true, install_dir: get_option('mandir') / 'man' + page[2])
endforeach

configure_file(input: 'apparmor.in', output: 'apparmor-profile',
  configuration: {'PROGRAM': get_option('prefix') / get_option('bindir') / 'wsfs'},
  install_dir: datadir / 'wsfs')

install_subdir('../docs', strip_directory: true, install_dir: datadir / 'doc' / 'wsfs')
