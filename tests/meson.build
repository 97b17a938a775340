criterion = dependency('criterion', required: get_option('tests'))
if not criterion.found()
  subdir_done()
endif

support = static_library('test-support', 'support/support.c',
  c_args: [
    '-DTEST_SOURCE_ROOT="@0@"'.format(meson.project_source_root()),
    '-DTEST_BUILD_ROOT="@0@"'.format(meson.project_build_root()),
  ],
  dependencies: [internal_dep, criterion])
test_dep = declare_dependency(link_with: support, include_directories: [include_directories('.'), cli_includes],
  dependencies: [internal_dep, criterion])

# Each folder adds {name: sources}. Unit tests stay in one process, or run `baton` alone; rank tests
# start mpirun.
unit_tests = {}
rank_tests = {}
test_programs = [baton]

foreach folder : ['base', 'hub', 'config', 'profile', 'cluster', 'cost', 'plan', 'planner', 'report']
  subdir(folder)
endforeach
if with_runtime
  foreach folder : ['kernels', 'layers', 'model', 'jinja', 'data', 'gguf', 'runtime', 'saving', 'replanning',
                    'launch', 'scale', 'inference', 'api', 'fuzz', 'release']
    subdir(folder)
  endforeach
endif

# Looking for devices and fast networks is half of what a job's start costs.
test_environment = {
  'OMP_WAIT_POLICY': 'passive',
  'OMPI_MCA_pml': 'ob1',
  'OMPI_MCA_btl': '^ofi,openib,uct,usnic',
}
rank_environment = test_environment + {
  'HWLOC_COMPONENTS': '-linuxio,-pci,-opencl,-gl',
  'HWLOC_PLUGINS_PATH': '/nonexistent',
}

# Ranks that poll slow each other, so their tests take turns. These mostly wait for timeouts.
two_at_a_time = ['faults', 'apart', 'launch']

foreach suite, programs : {'unit': unit_tests, 'ranks': rank_tests}
  foreach name, test_sources : programs
    jobs_at_once = name in two_at_a_time ? '--jobs=2' : '--jobs=1'
    test(name, executable('test-' + name, test_sources, dependencies: test_dep,
                          override_options: ['optimization=1']),
      args: ['--verbose'] + (suite == 'ranks' ? [jobs_at_once] : []), suite: suite, depends: test_programs,
      is_parallel: suite == 'unit', env: suite == 'unit' ? test_environment : rank_environment, timeout: 600)
  endforeach
endforeach
