commands += []
cli_sources += files('model_flags.c')
