sources += files(
  'setup.c',
  'types.c',
)
