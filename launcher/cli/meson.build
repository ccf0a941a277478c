# Each is a file NAME.c; see subcommand.h. `wsfs --help` lists them in this order.
subcommands = [
  'run',
  'bwrap',
  'enter',
  'allow',
  'mount',
  'umount',
  'new',
  'resume',
  'stop',
  'trust',
  'create',
  'list',
  'archive',
  'rm',
  'explain',
  'log',
  'review',
  'history',
  'diff',
  'undo',
  'redo',
  'show',
  'checkpoint',
  'accept',
  'discard',
  'check',
  'connect',
  'doctor',
]

cli_sources = files('git_helpers.c', 'inside.c', 'main.c', 'reversal.c')
each = []
foreach name : subcommands
  cli_sources += files(name + '.c')
  each += 'EACH(@0@)'.format(name)
endforeach
configure_file(output: 'subcommand-list.h', configuration: {'SUBCOMMAND_LIST': ' '.join(each)})
