deps += dependency('hwloc', version: '>=2.4')
headers += files('../../include/baton/cluster.h')
sources += files(
  'cluster.c',
  'cpus.c',
  'create.c',
  'describe.c',
  'gpus.c',
  'json.c',
  'topology.c',
)
