// The textbook's design: the host draws a mask of 0 and 1/(1 - p), and the device only multiplies.
#include "real.h"

// 0 times NaN or infinity is NaN, so a dropped value is cleared, not just multiplied.
FUNCTION Real masked(Real value, Real factor) { return or_zero(times(value, factor), factor != 0); }

// Serves both passes: x is the input going forward, and the gradient going back.
KERNEL mask_mult(GLOBAL const Real *x, GLOBAL const Real *mask, GLOBAL Real *y, i64 count) {
    const i64 start = 4 * GLOBAL_ID;
    if (start + 4 <= count) {
        Real four[4];
        for (int k = 0; k < 4; k++) four[k] = masked(x[start + k], mask[start + k]);
        for (int k = 0; k < 4; k++) y[start + k] = four[k];
    } else {  // the length is no multiple of four
        for (int k = 0; k < 3; k++)
            if (start + k < count) y[start + k] = masked(x[start + k], mask[start + k]);
    }
}

// With a = 1 and b = 0 this is inference: a copy that stays on the device.
KERNEL linear(GLOBAL const Real *x, GLOBAL Real *y, i64 count, Real a, Real b) {
    if (GLOBAL_ID < count) y[GLOBAL_ID] = plus(times(a, x[GLOBAL_ID]), b);
}
