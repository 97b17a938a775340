# Each folder lists its commands. Command NAME is `cli_command_NAME`, defined in one source file.
commands = []
cli_sources = files('command_line.c', 'config_file.c', 'flags.c', 'help.c', 'main.c', 'manual.c',
  'option_names.c', 'output.c')
yaml_dep = dependency('yaml-0.1')

subdir('planning')
subdir('reporting')
if with_runtime
  subdir('training')
  subdir('launch')
  subdir('models')
  subdir('inference')
  subdir('bundles')
endif

entries = []
foreach name : commands
  entries += 'X(@0@)'.format(name)
endforeach
configure_file(output: 'commands.h', configuration: {'CLI_COMMANDS(X)': ' '.join(entries)})
cli_includes = include_directories('.')
