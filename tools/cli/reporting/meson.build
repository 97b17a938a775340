commands += ['cluster']
cli_sources += files('cluster.c', 'inputs.c')
