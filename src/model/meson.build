headers += files('../../include/baton/model.h')
sources += files(
  'safetensors_read.c',
  'safetensors_write.c',
  'samples.c',
  'stored.c',
)
