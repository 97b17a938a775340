foreach name, source : {'run-wide-sync': 'run_wide_sync.c', 'run-callback': 'run_callback.c'}
  test_programs += executable(name, source, include_directories: include_directories('..'),
    dependencies: internal_dep, override_options: ['optimization=1'])
endforeach

unit_tests += {'scale': model_fixtures + files('../runtime/random_plan.c', 'test_rank_parts.c')}
rank_tests += {'scale-ranks': jobs + files('test_many_ranks.c')}
