commands += ['probe', 'train']
protocol_source = files('protocol.c')
cli_sources += protocol_source + files('blas_pool.c', 'job.c', 'launcher.c', 'lifeline.c', 'measure.c', 'probe.c',
  'progress.c', 'signals.c', 'train.c')
