// The mask, as masks.py defines it, and what happens to one value. Every launch shape shares this.
// With FUSED, a bias along the last axis and a ReLU come before the dropout.
#include "philox.h"
#include "real.h"

#define BLOCK 8                  // values served by one Philox call, with 16 bits each
#define LOW_HALVES ((u64)1 << 63)  // set in the counter, gives the same values' other 16 bits

typedef struct {
    GLOBAL const Real *x;
    GLOBAL Real *y;  // may be x
    GLOBAL const Real *bias;
    i64 count, columns;
    u64 seed, offset;
    u32 step, stream, high_cut, low_cut;
    Real scale;
} Job;

#define JOB_PARAMETERS                                                                          \
    GLOBAL const Real *x, GLOBAL Real *y, GLOBAL const Real *bias, i64 count, i64 columns,      \
        u64 seed, u64 offset, u32 step, u32 stream, u32 high_cut, u32 low_cut, Real scale
#define JOB {x, y, bias, count, columns, seed, offset, step, stream, high_cut, low_cut, scale}

// Bit k is set if the k-th of the eight 16-bit numbers in `words` is at least `cut`.
FUNCTION u32 at_least(const Words words, u32 cut) {
    const u32 each[4] = {words.x, words.y, words.z, words.w};
    u32 bits = 0;
#pragma unroll
    for (int k = 0; k < BLOCK; k++) bits |= (u32)((each[k / 2] >> k % 2 * 16 & 0xFFFF) >= cut) << k;
    return bits;
}

FUNCTION Words draw(const Job job, u64 counter) {
    return philox((u32)counter, (u32)(counter >> 32), job.step, job.stream, job.seed);
}

// Bit k is set if value k of the job's n-th block is kept.
FUNCTION u32 kept_bits(const Job job, i64 n) {
    const u64 counter = job.offset / BLOCK + n;
    const Words high = draw(job, counter);
    const u32 above = at_least(high, job.high_cut + 1);
    const u32 tied = at_least(high, job.high_cut) & ~above;
    if (!tied) return above;  // all but one block in 8,192
    return above | (tied & at_least(draw(job, counter | LOW_HALVES), job.low_cut));
}

// Where the n-th block starts in x. An offset can put the first block's start before x.
FUNCTION i64 block_start(const Job job, i64 n) { return n * BLOCK - (i64)(job.offset % BLOCK); }

FUNCTION i64 column_of(const Job job, i64 index) { return FUSED ? index % job.columns : 0; }

FUNCTION i64 next_column(const Job job, i64 column) {
    return column + 1 == job.columns ? 0 : column + 1;
}

FUNCTION Real drop_value(const Job job, Real value, i64 column, bool kept) {
    if (FUSED) {
        value = plus(value, job.bias[column]);
        kept &= !at_most_zero(value);
    }
    return or_zero(times(value, job.scale), kept);
}

// Writes as much of the n-th block as lies inside the array.
FUNCTION void drop_block(const Job job, i64 n, u32 kept) {
    const i64 start = block_start(job, n);
    i64 column = column_of(job, start < 0 ? 0 : start);
#pragma unroll
    for (int k = 0; k < BLOCK; k++) {
        const i64 index = start + k;
        if (index < 0 || index >= job.count) continue;
        job.y[index] = drop_value(job, job.x[index], column, kept >> k & 1);
        column = next_column(job, column);
    }
}
