executable('bench-load', 'load.c', dependencies: internal_dep)
