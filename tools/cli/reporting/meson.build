commands += ['profile', 'cluster']
cli_sources += files('cluster.c', 'inputs.c', 'profile.c')
