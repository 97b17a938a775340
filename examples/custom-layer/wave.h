/* A layer type of our own: y = sin(frequency * x), with a trained frequency for each feature. */
#ifndef WAVE_H
#define WAVE_H

#include <baton/layer.h>

baton_status register_wave(baton_error *err);

#endif
