commands += []
cli_sources += files('data_flags.c')
