launcher_sources += files(
  'context.c',
  'digest.c',
  'facts.c',
  'names.c',
  'record.c',
  'sealed.c',
  'suggest.c',
  'tracked.c',
  'tracker.c',
  'transcript.c',
  'trial.c',
)
