deps += dependency('jansson')
headers += files('../../include/baton/base.h')
sources += files(
  'buffer.c',
  'error.c',
  'file.c',
  'file_list.c',
  'format.c',
  'json.c',
  'memory.c',
  'names.c',
  'quantile.c', 'random.c',
  'scan.c',
  'table.c',
  'text.c',
  'units.c',
  'version.c',
)
