// Exact reductions: `reduce` removes what it can without loss, and `expand` puts it back.
#include "elimination.h"

OUT_OF_LINE void reduce_graph(Graph *g, PROBLEM, GLOBAL const int *block, GLOBAL const i8 *zeros) {
    build(g, n, row_start, neighbour, coupling, spin_field, block, n, zeros);
    for (int v = 1; v <= n; v++) enlist(g, v);
    Random unused = {1, 1, 1, 1}; // nothing is merged
    eliminate(g, &unused);
}

// Variable i is node i + 1.
KERNEL reduce(PROBLEM, ROOM, GLOBAL const int *block, GLOBAL const i8 *zeros, GLOBAL i64 *totals) {
    Graph g = {nodes, ends, weights, removals, 3};
    reduce_graph(&g, n, row_start, neighbour, coupling, spin_field, block, zeros);
    totals[0] = g.edges;
    totals[1] = g.removed;
    totals[2] = g.change / 2;
}

OUT_OF_LINE void expand_state(GLOBAL const Removal *removals, int removed, GLOBAL i8 *x) {
    for (int k = removed - 1; k >= 0; k--) {
        const Removal r = removals[k];
        x[r.node] = cost_of_flip(r, x[r.others[0]], x[r.others[1]], x[r.others[2]]) < 0;
    }
}

// `states` has a row for each group, and a column for each node.
KERNEL expand(int n, GLOBAL const Removal *removals, int removed, GLOBAL i8 *states) {
    expand_state(removals, removed, states + (i64)GROUP_ID * (n + 1));
}
