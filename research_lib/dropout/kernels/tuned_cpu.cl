// Tuned for CPUs. A work-item walks through SPAN blocks, and runs Philox in the lanes of vectors.
#include "mask.h"
#include "vectors.h"

OUT_OF_LINE void drop_blocks(const Job *job, i64 first, i64 end) {
    for (i64 n = first; n < end; n++) drop_block(*job, n, kept_bits(*job, n));
}

#if VECTORS
// A second chain hides the delay of a multiplication, but AVX2 has no registers to hold it.
#ifdef __AVX512F__
#define CHAINS 2
#else
#define CHAINS 1
#endif
#include "philox_lanes.h"

#define BATCH (8 * CHAINS)  // blocks
#define PARTS (BATCH * BLOCK / WIDTH)

// Fills `high` with the high halves of a batch's numbers. Returns whether any is a tie.
FUNCTION bool draw_batch(const Job job, i64 n, ushort16 *high) {
    ulong4 words[PARTS];
    philox_lanes(job.offset / BLOCK + n, job.step, job.stream, job.seed, words);
    short16 tied = 0;
#pragma unroll
    for (int part = 0; part < PARTS; part++) {
        high[part] = as_ushort16(words[part]);
        tied |= high[part] == (ushort)job.high_cut;
    }
    const ulong2 folded = as_ulong4(tied).lo | as_ulong4(tied).hi;
    return folded.x | folded.y;
}

// Does whole batches from block n on, and returns the block at which it stopped.
OUT_OF_LINE i64 drop_batches(const Job *shared_job, i64 n, i64 end) {
    const Job job = *shared_job;
    // The bias around the end of a row, for the vectors that run on into the next.
    Real seam[2 * WIDTH];
    i64 column = column_of(job, WIDTH * (job.columns - 1));
    for (int k = 0; FUSED && k < 2 * WIDTH; k++, column = next_column(job, column))
        seam[k] = job.bias[column];
    const i64 advance = column_of(job, WIDTH), last_whole = job.columns - WIDTH;
    // A small result is better left in the cache. In place, its lines have been read anyway.
    const bool streaming = job.count >= STREAM_BYTES / BYTES && job.x != job.y &&
                           CAN_STREAM(job.y + block_start(job, n));

    column = column_of(job, block_start(job, n));
    for (; n + BATCH <= end; n += BATCH) {
        ushort16 high[PARTS];
        if (draw_batch(job, n, high)) {
            drop_blocks(shared_job, n, n + BATCH);
            column = column_of(job, block_start(job, n + BATCH));
            continue;
        }
#pragma unroll
        for (int part = 0; part < PARTS; part++) {
            const i64 index = block_start(job, n) + part * WIDTH;
            PREFETCH(job.x + index + LOOKAHEAD);
            if (!streaming) PREFETCH(job.y + index + LOOKAHEAD);
            Reals values = LOAD(job.x + index);
            if (FUSED) {
                values += column <= last_whole ? LOAD(job.bias + column)
                                               : *(const Reals *)(seam + (column - last_whole));
                values = values <= ZEROS ? ZEROS : values;
                column += advance;
                if (column >= job.columns) column -= job.columns;
            }
            const Flags kept = __builtin_convertvector(high[part] > (ushort)job.high_cut, Flags);
            values = kept ? values * job.scale : ZEROS;
            if (streaming) STREAM(job.y + index, values);
            else STORE(job.y + index, values);
        }
    }
    if (streaming) END_STREAM();
    return n;
}
#endif

KERNEL drop(JOB_PARAMETERS) {
    const Job job = JOB;
    const i64 reach = count + (i64)(offset % BLOCK), blocks = (reach + BLOCK - 1) / BLOCK;
    i64 n = GLOBAL_ID * SPAN;
    const i64 end = min(n + SPAN, blocks);
#if VECTORS
    if (block_start(job, n) < 0) drop_blocks(&job, n++, 1);
    n = drop_batches(&job, n, min(end, reach / BLOCK));
#endif
    drop_blocks(&job, n, end);
}
