commands += ['launch', 'watch']
hostfile_source = files('hostfile.c')
cli_sources += hostfile_source + files('attempt.c', 'children.c', 'hosts.c', 'launch.c', 'leftovers.c', 'mpirun.c',
  'processes.c', 'supervisor.c', 'train_flags.c', 'watch.c')
