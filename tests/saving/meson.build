unit_tests += {'saving': jobs + files('test_parts.c')}
rank_tests += {'apart': jobs + files('hosts.c', 'test_copies.c', 'test_inputs.c')}
