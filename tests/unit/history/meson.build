test('history', executable('test_history', 'test_history.c',
  c_args: strict, dependencies: [fs, cmocka]), timeout: 120)
