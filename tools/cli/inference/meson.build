commands += ['eval', 'generate']
cli_sources += files('data_flags.c', 'eval.c', 'generate.c')
