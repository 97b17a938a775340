unit_tests += {'hostfile': hostfile_source + files('test_hostfile.c')}
rank_tests += {'launch': jobs + files('launches.c', 'test_one_host.c', 'test_several_hosts.c')}
