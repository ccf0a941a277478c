if get_option('fuzz')
  subdir('fuzz')
endif

if get_option('tests')
  cmocka = dependency('cmocka', required: false, disabler: true, include_type: 'system')
  foreach area : ['rules', 'git', 'launcher', 'store', 'net', 'check', 'history', 'gate']
    subdir('unit' / area)
  endforeach
  benchmark('rules', executable('bench-rules', 'bench/rules.c', build_by_default: false,
    c_args: strict, link_with: rules_fixture, dependencies: [policy, cmocka]))
endif
