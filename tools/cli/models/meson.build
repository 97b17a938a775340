commands += ['inspect', 'fold']
cli_sources += files('fold.c', 'inspect.c', 'model_flags.c')
