commands += ['probe', 'train']
cli_sources += files('blas_pool.c', 'job.c', 'launcher.c', 'measure.c', 'probe.c', 'progress.c', 'signals.c', 'train.c')
