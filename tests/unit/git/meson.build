foreach name : ['config', 'index', 'keys', 'role']
  test('git ' + name, executable('test-git-' + name, 'test_' + name + '.c',
    c_args: strict, dependencies: [policy, cmocka]), timeout: 120)
endforeach
