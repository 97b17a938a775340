subdir('planner')
if with_runtime
  subdir('kernels')
endif
