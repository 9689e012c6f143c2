// Philox of each counter. It is small and its answers are known, so it also serves to check a device.
#include "philox.h"

KERNEL draw(GLOBAL const Words *counters, u64 key, i64 count, GLOBAL Words *out) {
    if (GLOBAL_ID >= count) return;
    const Words counter = counters[GLOBAL_ID];
    out[GLOBAL_ID] = philox(counter.x, counter.y, counter.z, counter.w, key);
}
