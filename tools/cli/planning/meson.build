commands += ['plan', 'simulate']
cli_sources += files('plan.c', 'plan_flags.c', 'simulate.c')
