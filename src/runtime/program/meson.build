sources += files(
  'local_batch.c',
  'ops.c',
  'placement.c',
  'plan_sharing.c',
  'pool.c',
  'tape.c',
  'traffic.c',
)
