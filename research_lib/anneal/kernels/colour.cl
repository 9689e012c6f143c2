// One round of graph colouring (Jones and Plassmann, 1993): a variable takes the lowest colour that
// no neighbour has, once every neighbour of higher priority has one. -1 is no colour yet.

KERNEL colour_round(int n, GLOBAL const u32 *row_start, GLOBAL const u32 *neighbour,
                    GLOBAL const int *priority, GLOBAL const int *before, GLOBAL int *after) {
    const i64 i = GLOBAL_ID;
    if (i >= n) return;
    after[i] = before[i];
    if (before[i] >= 0) return;

    // Colours are tried 32 at a time.
    for (int lowest = 0;; lowest += 32) {
        u32 untaken = ~0u;
        for (u32 edge = row_start[i]; edge < row_start[i + 1]; edge++) {
            const int colour = before[neighbour[edge]];
            if (colour < 0 && priority[neighbour[edge]] > priority[i]) return;
            if (colour >= lowest && colour < lowest + 32) untaken &= ~(1u << (colour - lowest));
        }
        if (untaken) {
            after[i] = lowest + LOWEST_BIT(untaken);
            return;
        }
    }
}
