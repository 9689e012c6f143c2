// What the searches of permutations share.

#ifdef __OPENCL_VERSION__
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#include "xoshiro.h"

// The room that the host gives each kernel's `Replica`, whose `Random` must come first.
typedef struct {
    u64 words[64];
} Record;

OUT_OF_LINE void copy(int n, GLOBAL const int *RESTRICT from, GLOBAL int *RESTRICT to) {
    for (int i = 0; i < n; i++) to[i] = from[i];
}
