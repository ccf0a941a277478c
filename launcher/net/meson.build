launcher_sources += files(
  'bridge.c',
  'fence.c',
  'ports.c',
  'uplink.c',
)
