test('journal', executable('test_journal', 'test_journal.c',
  c_args: strict, dependencies: [launcher, cmocka]), timeout: 120)
test('changeset', executable('test_changeset', 'test_changeset.c',
  c_args: strict, dependencies: [launcher, cmocka]))
