commands += ['bundle', 'verify']
cli_sources += files('bundle.c', 'verify.c')
