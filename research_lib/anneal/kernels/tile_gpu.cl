// Brings a tile's fields up to date with the flips of one stretch, on a GPU. A work-item takes one
// column of one replica, so `chunk` is the size of a work-group.
#include "metropolis.h"
#include "tile.h"

OUT_OF_LINE FIELD sum_column(GLOBAL const COUPLING *column, int width, GLOBAL const int *flips,
                             int first, int end) {
    FIELD sum = 0;
#pragma unroll 16
    for (int k = first; k < end; k++) {
        const FIELD coupling = column[(i64)FLIPPED_ROW(flips[k]) * width];
        sum += TURNED_OFF(flips[k]) ? -coupling : coupling;
    }
    return sum;
}

KERNEL add_rows(TILE_ARGUMENTS(COUPLING, FIELD)) {
    const int chunks = (width + chunk - 1) / chunk, replica = GROUP_ID / chunks;
    const int column = GROUP_ID % chunks * chunk + ITEM_ID;
    if (column < width && (column < done_from || column >= done_to))
        fields[(i64)replica * width + column] +=
            sum_column(band + column, width, flips, flips[replica], flips[replica + 1]);
}
