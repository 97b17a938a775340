sources += files(
  'exact_sum.c',
  'flow.c',
  'shards.c',
  'wire.c',
)
