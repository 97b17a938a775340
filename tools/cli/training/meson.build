commands += ['probe', 'train']
cli_sources += files('job.c', 'measure.c', 'probe.c', 'progress.c', 'train.c')
