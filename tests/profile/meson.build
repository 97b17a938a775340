unit_tests += {'profile': files('test_estimate.c', 'test_json.c', 'test_pipedream.c')}
