test('journal', executable('test_journal', 'test_journal.c',
  c_args: strict, dependencies: [launcher, cmocka]), timeout: 120)
