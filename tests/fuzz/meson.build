fuzz_targets = ['bundle', 'calibration', 'cluster', 'config', 'data', 'hub', 'inventory', 'jinja', 'launch', 'model', 'plan', 'profile', 'safetensors', 'text', 'tokenizer']

command_parsers = hostfile_source + protocol_source
fuzz_sources = command_parsers + files('fuzz.c', 'test_seeds.c')
foreach name : fuzz_targets
  fuzz_sources += files(name + '.c')
  # ./run configures a build with Clang and the sanitizers.
  if cc.get_id() == 'clang' and get_option('b_sanitize') != 'none'
    executable('fuzz-' + name, 'entry.c', 'fuzz.c', name + '.c', command_parsers, include_directories: cli_includes,
      c_args: '-DFUZZ_TARGET=fuzz_' + name, link_args: '-fsanitize=fuzzer',
      dependencies: internal_dep, build_by_default: false)
  endif
endforeach
unit_tests += {'fuzz-seeds': fuzz_sources}
