sources += files(
  'collectives.c',
  'cores.c',
  'resources.c',
  'team.c',
  'transport.c',
)
