// Brings a tile's fields up to date with flips, on a GPU. A work-item takes one column of one
// replica, and a replica's `chunks` groups start at column `first`.
#include "metropolis.h"
#include "blocks.h"

// `jobs` begins with `count` of these.
typedef struct {
    int from, to; // the columns
    int list;     // where its flips are in `jobs`: replica k's from index list[k] up to list[k + 1]
} Job;
#define FLIPPED_ROW(flip) ((flip) >> 1)
#define TURNED_OFF(flip) ((flip) & 1)

#define BLOCK_ARGUMENT(k) , GLOBAL const COUPLING *RESTRICT coupling##k
#define BLOCK_NAME(k) , coupling##k

OUT_OF_LINE FIELD sum_column(int column, int width, GLOBAL const int *list, int replica,
                             GLOBAL const COUPLING *RESTRICT coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT)) {
    FIELD sum = 0;
#pragma unroll 16
    for (int k = list[replica]; k < list[replica + 1]; k++) {
        const int j = FLIPPED_ROW(list[k]);
        const FIELD term = BLOCK_OF_J[(i64)ROW_IN_BLOCK(j) * width + column];
        sum += TURNED_OFF(list[k]) ? -term : term;
    }
    return sum;
}

KERNEL add_rows(int width, int first, int chunks, int count, GLOBAL const int *RESTRICT jobs,
                GLOBAL FIELD *RESTRICT fields,
                GLOBAL const COUPLING *RESTRICT coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT)) {
    const int replica = GROUP_ID / chunks, column = first + GROUP_ID % chunks * GROUP_SIZE + ITEM_ID;
    for (int k = 0; k < count; k++) {
        const Job job = ((GLOBAL const Job *)jobs)[k];
        if (job.from <= column && column < job.to)
            fields[(i64)replica * width + column] += sum_column(
                column, width, jobs + job.list, replica, coupling FOR_LATER_BLOCKS(BLOCK_NAME));
    }
}
