// Brings a tile's fields up to date with the flips of one stretch, on a CPU. A work-item takes
// `chunk` columns of one replica.
#include "metropolis.h"
#include "rows.h"
#include "tile.h"

OUT_OF_LINE void add_to_columns(int from, int to, int width, GLOBAL const Couplings *band,
                                GLOBAL const int *flip, GLOBAL const int *end,
                                GLOBAL Fields *fields) {
    if (from >= to) return;
    GLOBAL Fields *field = fields + from / LANES;
    Queue ups = {{0}, 0}, downs = {{0}, 0};
    for (; flip < end; flip++) {
        GLOBAL const Couplings *row = band + ((i64)FLIPPED_ROW(*flip) * width + from) / LANES;
        if (TURNED_OFF(*flip)) enqueue(field, to - from, &downs, row, -1);
        else enqueue(field, to - from, &ups, row, 1);
    }
    apply(field, to - from, &ups, ups.count, 1);
    apply(field, to - from, &downs, downs.count, -1);
}

KERNEL add_rows(TILE_ARGUMENTS(Couplings, Fields)) {
    const int chunks = (width + chunk - 1) / chunk, replica = GROUP_ID / chunks;
    const int from = GROUP_ID % chunks * chunk, to = min(width, from + chunk);
    GLOBAL const int *first = flips + flips[replica], *end = flips + flips[replica + 1];
    fields += (i64)replica * width / LANES;
    add_to_columns(from, min(to, done_from), width, band, first, end, fields);
    add_to_columns(max(from, done_to), to, width, band, first, end, fields);
}
