executable('bench-kernels', files('layers.c', 'main.c', 'measure.c', 'products.c', 'vectors.c'),
  dependencies: internal_dep)
