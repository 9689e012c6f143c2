// Copies between views with any strides, which pyopencl cannot do. The views must not overlap.
#ifndef ITEM
#define ITEM u32
#endif

// In items. The last axis comes first.
typedef struct {
    i64 length, source_stride, target_stride;
} Axis;

KERNEL copy_strided(GLOBAL const ITEM *source, i64 from, GLOBAL ITEM *target, i64 to,
                    GLOBAL const Axis *axes, i64 count) {
    i64 rest = GLOBAL_ID;
    if (rest >= count) return;
    for (int k = 0; rest > 0; k++) {
        const Axis axis = axes[k];
        const i64 beyond = rest < axis.length ? 0 : rest / axis.length;
        const i64 place = rest - beyond * axis.length;
        from += place * axis.source_stride;
        to += place * axis.target_stride;
        rest = beyond;
    }
    target[to] = source[from];
}
