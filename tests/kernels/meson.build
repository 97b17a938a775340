unit_tests += {'kernels': files('comparisons.c', 'test_gemm.c', 'test_sets.c')}
