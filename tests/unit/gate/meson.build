foreach name : ['gate', 'held_table']
  test('gate-' + name, executable('test-' + name, name + '.c',
    c_args: strict, link_with: rules_fixture, dependencies: [fs, cmocka]), timeout: 120)
endforeach
