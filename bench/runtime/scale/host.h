/* What a rank under SMPI has in place of a host of its own: a clock, a name, and meters. */
#ifndef BENCH_SCALE_HOST_H
#define BENCH_SCALE_HOST_H

#include <stdint.h>

typedef struct {
    double seconds;                  /* simulated */
    double processor_seconds;        /* real, and outside MPI */
    int64_t messages, message_bytes; /* sent and received */
    int64_t held_bytes, peak_bytes;  /* the peak is since the last reading */
} host_meters;

/* Gives the calling thread its host. After MPI_Init. */
void host_enter(void);

host_meters host_read(void);

#endif
