// `band` holds a stretch's rows of the tile, each `width` long. Columns from `done_from` to
// `done_to` are left alone: the kernel that chose the flips has brought those up to date.
// `flips` starts with where in it each replica's list begins, and where the last one ends.
#define TILE_ARGUMENTS(coupling_type, field_type)                                                  \
    int width, int chunk, int done_from, int done_to, GLOBAL const coupling_type *RESTRICT band,   \
        GLOBAL const int *RESTRICT flips, GLOBAL field_type *RESTRICT fields
#define FLIPPED_ROW(flip) ((flip) >> 1)
#define TURNED_OFF(flip) ((flip) & 1)
