// Tuned for GPUs. Memory is fastest when neighbouring work-items touch neighbouring 16 bytes, but
// a Philox call serves 32 or 64. So a work-group pools its mask bits, and then shares out its tile
// in the way that suits memory.
#include "mask.h"

#define TILE (GROUP_SIZE * BLOCK)
#define PACK (16 / BYTES)
#define PACKS (BLOCK / PACK)

typedef struct __attribute__((aligned(16))) {
    Real values[PACK];
} Pack;

KERNEL drop(JOB_PARAMETERS) {
    const Job job = JOB;
    SHARED u32 kept[GROUP_SIZE];
    const i64 start = block_start(job, (i64)GROUP_ID * GROUP_SIZE);
    const bool aligned = ((size_t)(x + start) | (size_t)(y + start)) % sizeof(Pack) == 0;
    const bool whole = aligned && start >= 0 && start + TILE <= count;

    // The loads go first, so that Philox runs while they are on their way.
    Pack packs[PACKS];
    if (whole) {
#pragma unroll
        for (int j = 0; j < PACKS; j++)
            packs[j] = ((GLOBAL const Pack *)(x + start))[j * GROUP_SIZE + ITEM_ID];
    }
    kept[ITEM_ID] = kept_bits(job, GLOBAL_ID);
    BARRIER();

    if (!whole) {
        drop_block(job, GLOBAL_ID, kept[ITEM_ID]);
        return;
    }
#pragma unroll
    for (int j = 0; j < PACKS; j++) {
        const int place = (j * GROUP_SIZE + ITEM_ID) * PACK;
        const u32 bits = kept[place / BLOCK] >> place % BLOCK;
        i64 column = column_of(job, start + place);
        Pack pack = packs[j];
#pragma unroll
        for (int k = 0; k < PACK; k++) {
            pack.values[k] = drop_value(job, pack.values[k], column, bits >> k & 1);
            column = next_column(job, column);
        }
        *(GLOBAL Pack *)(y + start + place) = pack;
    }
}
