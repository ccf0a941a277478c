policy_sources = files(
  'base/file.c',
  'base/name.c',
  'base/open.c',
  'base/path.c',
  'base/stamp.c',
  'base/text.c',
  'build/builder.c',
  'build/entries.c',
  'build/policy.c',
  'build/profile.c',
  'build/protect.c',
  'build/trees.c',
  'decide.c',
  'git/change.c',
  'git/discovery.c',
  'git/disk.c',
  'git/format/config.c',
  'git/format/config_edit.c',
  'git/format/index.c',
  'git/format/moves.c',
  'git/format/object.c',
  'git/format/packed_refs.c',
  'git/format/pointer.c',
  'git/format/reflog.c',
  'git/format/reftable.c',
  'git/format/secrets.c',
  'git/format/signable.c',
  'git/guard.c',
  'git/keys.c',
  'git/layout.c',
  'git/leftover.c',
  'git/native.c',
  'git/owned.c',
  'git/repo.c',
  'git/role.c',
  'git/shared/item.c',
  'git/shared/objects.c',
  'git/shared/refs.c',
  'git/shared/shared.c',
  'git/shared/stash.c',
  'git/shared/values.c',
  'git/shown.c',
  'git/validate.c',
  'git/worktree.c',
  'rules/pattern.c',
  'rules/rights.c',
  'rules/rule.c',
  'rules/rulefile.c',
  'rules/sibling.c',
  'rules/table.c',
  'rules/variable.c',
)

# The profiles are built into the program. The installed copies are there to read and to adapt.
profiles = ['claude', 'codex', 'copilot', 'gemini', 'opencode', 'pi', 'agent-settings', 'model-providers']
rows = []
foreach name : profiles
  text = import('fs').read('profiles' / name)
  rows += '{"@0@", "@1@"}'.format(name, text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'))
  install_data('profiles' / name, install_dir: get_option('datadir') / 'wsfs' / 'profiles')
endforeach
configure_file(output: 'profile-texts.h',
  configuration: {'PROFILE_TEXTS': ', '.join(rows), 'PROFILE_NAMES': '"' + ', '.join(profiles) + '"'})

policy_lib = static_library('policy', policy_sources,
  c_args: strict, include_directories: top, dependencies: [glib, zlib])
policy = declare_dependency(link_with: policy_lib, include_directories: top, dependencies: [glib, zlib])
