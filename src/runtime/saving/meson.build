sources += files(
  'best.c',
  'checkpoint.c',
  'snapshot.c',
)
