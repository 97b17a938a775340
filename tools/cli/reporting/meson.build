commands += ['profile', 'cluster', 'report', 'export']
cli_sources += files('cluster.c', 'export.c', 'inputs.c', 'profile.c', 'report.c')
