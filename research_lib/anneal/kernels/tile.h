// `band` holds a stretch's rows of the tile, each `width` long. Columns from `done_from` to
// `done_to` are left alone: the kernel that chose the flips has brought those up to date.
// Replica k's flips are those of `flips` from index flips[k] up to flips[k + 1].
#define TILE_ARGUMENTS(coupling_type, field_type)                                                  \
    int width, int chunk, int done_from, int done_to, GLOBAL const coupling_type *RESTRICT band,   \
        GLOBAL const int *RESTRICT flips, GLOBAL field_type *RESTRICT fields
#define FLIPPED_ROW(flip) ((flip) >> 1)
#define TURNED_OFF(flip) ((flip) & 1)
