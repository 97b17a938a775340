/* Which kernels run, and on how many threads. */
#ifndef BT_KERNELS_KERNELS_H
#define BT_KERNELS_KERNELS_H

/* "avx512", "avx2", "neon" or "scalar": the best that this CPU has, unless $BATON_KERNELS names
 * a lesser one. */
const char *bt_kernels_name(void);

/* OpenBLAS's name for the kernels that it chose. */
const char *bt_blas_name(void);

/* Advice for the user if OpenBLAS chose kernels well below this CPU's, else NULL. */
const char *bt_blas_warning(void);

/* The OpenMP threads that layers use from now on. OpenBLAS itself always runs on one. */
void bt_set_threads(int threads);
int bt_threads(void);

#endif
