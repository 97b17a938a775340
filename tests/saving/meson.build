hosts = jobs + files('hosts.c')
rank_tests += {'apart': hosts + files('test_copies.c', 'test_inputs.c')}
