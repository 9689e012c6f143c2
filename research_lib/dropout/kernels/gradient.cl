// The backward pass of bias + ReLU + dropout. The output is positive just where a value was active
// and kept, so no random number is needed.
//
// The bias's gradient is a sum over rows. To give the same bits everywhere its order is fixed: each
// BAND rows are added from the top, and the bands' sums are then added in the same way.
// A work-item has COLUMNS columns of one band: a long run on a CPU, a single one on a GPU.
#include "real.h"
#include "vectors.h"

#define AHEAD 4  // rows loaded before any is stored, which no compiler does, as dx may be dy

typedef struct {
    GLOBAL const Real *dy, *y;
    GLOBAL Real *dx, *sums;
    i64 rows, columns;
    Real scale;
    bool gated;
} Sum;

FUNCTION void sum_column(const Sum job, i64 top, i64 bottom, i64 column) {
    Real sum = ZERO;
    for (i64 row = top; row < bottom; row += AHEAD) {
        Real dy[AHEAD], y[AHEAD];
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            const i64 index = (row + k) * job.columns + column;
            dy[k] = row + k < bottom ? job.dy[index] : ZERO;
            y[k] = row + k < bottom && job.gated ? job.y[index] : ZERO;
        }
#pragma unroll
        for (int k = 0; k < AHEAD; k++) {
            if (job.gated) {
                dy[k] = or_zero(times(dy[k], job.scale), !at_most_zero(y[k]));
                if (row + k < bottom) job.dx[(row + k) * job.columns + column] = dy[k];
            }
            sum = plus(sum, dy[k]);
        }
    }
    job.sums[top / BAND * job.columns + column] = sum;
}

#if VECTORS && COLUMNS > 1
// Goes along the rows, as memory likes. Returns the column at which whole vectors ran out.
FUNCTION i64 sum_vectors(const Sum job, i64 top, i64 bottom, i64 left, i64 right) {
    const int vectors = (right - left) / WIDTH;
    const i64 soon = max(job.columns, (i64)LOOKAHEAD);
    Reals sums[COLUMNS / WIDTH];
    for (int k = 0; k < vectors; k++) sums[k] = ZEROS;
    for (i64 row = top; row < bottom; row++) {
        for (int k = 0; k < vectors; k++) {
            const i64 index = row * job.columns + left + k * WIDTH;
            PREFETCH(job.dy + index + soon);
            Reals values = LOAD(job.dy + index);
            if (job.gated) {
                PREFETCH(job.y + index + soon);
                PREFETCH(job.dx + index + soon);
                values = LOAD(job.y + index) <= ZEROS ? ZEROS : values * job.scale;
                STORE(job.dx + index, values);
            }
            sums[k] += values;
        }
    }
    for (int k = 0; k < vectors; k++)
        STORE(job.sums + top / BAND * job.columns + left + k * WIDTH, sums[k]);
    return left + vectors * WIDTH;
}
#endif

OUT_OF_LINE void sum_band(const Sum *shared_job, i64 item) {
    const Sum job = *shared_job;
    const i64 runs = (job.columns + COLUMNS - 1) / COLUMNS, top = item / runs * BAND;
    if (top >= job.rows) return;
    i64 column = item % runs * COLUMNS;
    const i64 bottom = min(top + BAND, job.rows), right = min(column + COLUMNS, job.columns);
#if VECTORS && COLUMNS > 1
    column = sum_vectors(job, top, bottom, column, right);
#endif
    for (; column < right; column++) sum_column(job, top, bottom, column);
}

KERNEL gate_and_sum(GLOBAL const Real *dy, GLOBAL const Real *y, GLOBAL Real *dx, Real scale,
                    GLOBAL Real *sums, i64 rows, i64 columns) {
    const Sum job = {dy, y, dx, sums, rows, columns, scale, true};
    sum_band(&job, GLOBAL_ID);
}

KERNEL sum_rows(GLOBAL const Real *values, GLOBAL Real *sums, i64 rows, i64 columns) {
    const Sum job = {values, 0, 0, sums, rows, columns, ZERO, false};
    sum_band(&job, GLOBAL_ID);
}
