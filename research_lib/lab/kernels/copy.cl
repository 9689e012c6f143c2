KERNEL copy(GLOBAL const float *x, GLOBAL float *y) { y[GLOBAL_ID] = x[GLOBAL_ID]; }
