headers += files('../../include/baton/data.h')
sources += files('options.c')
