unit_tests += {
  'layers': files(
    'harness.c',
    'test_gradients.c',
  ),
}
