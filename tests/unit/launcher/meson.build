foreach name : ['hostpath', 'process']
  test(name, executable('test_' + name, 'test_' + name + '.c',
    c_args: strict, dependencies: [launcher, cmocka]))
endforeach
