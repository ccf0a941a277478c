# The profiles are built into the program. The installed copies are there to read and to adapt.
profiles = ['claude', 'codex', 'copilot', 'gemini', 'opencode', 'pi', 'agent-settings', 'model-providers']
texts = []
logins = []
foreach name : profiles
  text = import('fs').read(name)
  texts += '{"@0@", "@1@"}'.format(name, text.replace('\\', '\\\\').replace('"', '\\"').replace('\n', '\\n'))
  install_data(name, install_dir: get_option('datadir') / 'wsfs' / 'profiles')

  # What a profile shares or copies is its agent's login, or may hold a token.
  foreach line : text.split('\n')
    if line.startswith('rw ') or (line.startswith('seed ') and not line.contains('*')) or line.endswith('/.env')
      logins += '{"hide", "@0@", "", "an agent\'s login or state"}'.format(line.split()[1].split('#')[0])
    endif
  endforeach
endforeach
macros = {'PROFILE_TEXTS': ', '.join(texts), 'PROFILE_NAMES': '"' + ', '.join(profiles) + '"',
          'PROFILE_LOGINS': ', '.join(logins)}

# The lists that every run has become rows of policy/rules/built_in.h, so no start parses them.
foreach name : ['credentials', 'toolchains', 'variables']
  rows = []
  foreach line : import('fs').read('built-in' / name).split('\n')
    words = line.split()
    if line.startswith('#')
      reason = line.substring(2)
    elif name == 'variables'
      foreach word : words
        rows += word == words[0] ? [] : ['{"@0@", "@1@", "", ""}'.format(words[0], word)]
      endforeach
    elif words.length() > 0
      rows += '{"@0@", "@1@", "@2@", "@3@"}'.format(words[0], words[1], words.get(2, ''), reason)
    endif
  endforeach
  macros += {'PROFILE_' + name.to_upper(): ', '.join(rows)}
endforeach
configure_file(output: 'texts.h', configuration: macros)
