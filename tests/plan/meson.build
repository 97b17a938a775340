unit_tests += {'plan': files('test_file.c', 'test_verify.c', '../planner/problems.c')}
