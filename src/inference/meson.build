headers += files('../../include/baton/evaluate.h', '../../include/baton/generate.h')
sources += files('evaluate.c', 'generate.c', 'predictions.c', 'sampler.c')
