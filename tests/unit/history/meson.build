test('history', executable('test_history', 'test_history.c',
  c_args: strict, dependencies: [fs, cmocka]), timeout: 120)
test('playback', executable('test_playback', 'test_playback.c',
  c_args: strict, dependencies: [launcher, cmocka]))
