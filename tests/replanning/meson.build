test_programs += executable('baton-restless', 'restless.c', '../runtime/random_plan.c',
  objects: baton.extract_all_objects(recursive: false), include_directories: include_directories('..'),
  dependencies: [internal_dep, yaml_dep], link_args: ['-Wl,--wrap=bt_advise', '-Wl,--wrap=bt_advisor_create'])

unit_tests += {'replanning': model_fixtures + files('made_up_run.c', 'test_advice.c', 'test_correction.c', 'test_move.c')}
rank_tests += {'switches': jobs + files('test_switches.c')}
