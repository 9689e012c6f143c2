// Makes a child of several states. Neighbours on which all parents agree, up to a mirror image, flip
// together. That leaves a far smaller problem, in which the child seeks the first parent's best flips.
#include "elimination.h"

// Numbers the connected blocks of variables with equal `pattern` from 1, and returns their count.
OUT_OF_LINE int find_blocks(PROBLEM, GLOBAL const i8 *RESTRICT pattern, GLOBAL int *RESTRICT block,
                            GLOBAL int *RESTRICT queue) {
    int count = 0;
    for (int i = 0; i < n; i++) block[i] = 0;
    for (int root = 0; root < n; root++) {
        if (block[root]) continue;
        block[root] = ++count;
        queue[0] = root;
        for (int done = 0, length = 1; done < length; done++) {
            const int i = queue[done];
            for (int edge = row_start[i]; edge < row_start[i + 1]; edge++) {
                const int j = neighbour[edge], joins = !block[j] & (pattern[j] == pattern[i]);
                block[j] |= -joins & count; // with no branch, which could not be predicted
                queue[length] = j;
                length += joins;
            }
        }
    }
    return count;
}

OUT_OF_LINE i64 make_child(Graph *g, PROBLEM, GLOBAL int *block, GLOBAL const i8 *population,
                           GLOBAL const int *parents, int parent_count, Random random,
                           GLOBAL i8 *RESTRICT child) {
    GLOBAL const i8 *first = population + (i64)parents[0] * n;
    GLOBAL int *order = block + n;
    // Until it is known, the child holds a bit for each other parent: whether that one differs.
    for (int i = 0; i < n; i++) child[i] = 0;
    for (int k = 1; k < parent_count; k++) {
        GLOBAL const i8 *other = population + (i64)parents[k] * n;
        for (int i = 0; i < n; i++) child[i] = 2 * child[i] + (other[i] ^ first[i]);
    }
    const int count = find_blocks(n, row_start, neighbour, coupling, spin_field, child, block, order);
    build(g, n, row_start, neighbour, coupling, spin_field, block, count, first);
    for (int k = 0; k < count; k++) {
        const int place = below(&random, k + 1);
        order[k] = order[place];
        order[place] = k + 1;
    }
    for (int k = 0; k < count; k++) enlist(g, order[k]);
    eliminate(g, &random);

    GLOBAL Node *node = g->nodes;
    for (int k = g->removed - 1; k >= 0; k--) {
        const Removal r = g->removals[k];
        const i64 cost = cost_of_flip(r, node[r.others[0]].flips, node[r.others[1]].flips,
                                      node[r.others[2]].flips);
        node[r.node].flips = cost < below(&random, 2); // ties at random, to keep the children apart
    }
    for (int i = 0; i < n; i++) child[i] = first[i] ^ node[block[i]].flips;
    return g->change / 2;
}

// Each group has its own part of the room, and makes the children whose turn falls to it.
KERNEL recombine(PROBLEM, ROOM, GLOBAL int *blocks, GLOBAL const i8 *population,
                 GLOBAL const int *parents, int parent_count, GLOBAL const Random *randoms, int count,
                 GLOBAL i8 *children, GLOBAL i64 *changes) {
    const i64 own = (i64)GROUP_ID * (n + 1), own_edges = (i64)GROUP_ID * (row_start[n] / 2 + 1);
    Graph g = {nodes + own, ends + 2 * own_edges, weights + own_edges, removals + own, LISTS - 1};
    for (int k = GROUP_ID; k < count; k += get_num_groups(0))
        changes[k] = make_child(&g, n, row_start, neighbour, coupling, spin_field, blocks + 2 * own,
                                population, parents + k * parent_count, parent_count, randoms[k],
                                children + (i64)k * n);
}
