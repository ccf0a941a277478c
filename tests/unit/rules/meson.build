rules_fixture = static_library('rules-fixture', 'fixture.c',
  c_args: strict, dependencies: [policy, cmocka])

foreach name : ['rulefile', 'see', 'decide', 'validate', 'build', 'gitignore']
  test('rules-' + name,
    executable('test-rules-' + name, name + '.c',
      c_args: strict, link_with: rules_fixture, dependencies: [policy, cmocka]),
    suite: 'rules', timeout: 120)
endforeach

test('rules-moves',
  executable('test-rules-moves', 'moves.c',
    c_args: strict, link_with: rules_fixture, dependencies: [launcher, cmocka]),
  suite: 'rules', timeout: 120)
