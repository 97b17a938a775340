sources += files(
  'cache.c',
  'node_kinds.c',
  'node_times.c',
  'node_trial.c',
  'probe.c',
  'products.c',
  'profiler.c',
  'speeds.c',
)
