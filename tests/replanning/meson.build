test_programs += executable('baton-restless', 'restless.c', '../runtime/random_plan.c',
  objects: baton.extract_all_objects(recursive: false), include_directories: include_directories('..'),
  dependencies: [internal_dep, yaml_dep], link_args: ['-Wl,--wrap=bt_advise', '-Wl,--wrap=bt_advisor_create'])
