// Removes the nodes of a sparse problem one by one, and then decides them in the reverse order.
//
// The problem is put as a cut. A node is a block of variables that flip together, away from some
// state, and an edge's weight is twice the energy that is paid if just one of its ends flips. A
// node's field is the weight of an edge to the FIXED node, which never flips.
//
// A node with up to three edges can be replaced exactly by edges among its neighbours, and one whose
// field outweighs its edges is decided by that. Energies are whole numbers, so the new weights are.
#include "xoshiro.h"

#define FIXED 0
#define NONE (-1)
#define LONGEST_SEARCH 64 // for an edge. Between two hubs, a second edge may be added.
#define LISTS 17

typedef struct {
    i64 field, total; // `total` is the sum of the sizes of its edges' weights
    int first_end, degree;
    int list, next, previous; // nodes wait in a list for each degree
    int flips;
} Node;

// Edge e has the ends 2e and 2e + 1, each in the list of one of its nodes.
typedef struct {
    int to, next, previous;
} End;

// The node flips if that makes these edges cheaper.
typedef struct {
    int node, others[3];
    i64 weights[3];
} Removal;

typedef struct {
    GLOBAL Node *nodes;
    GLOBAL End *ends;
    GLOBAL i64 *weights;
    GLOBAL Removal *removals;
    int widest; // nodes with more edges are left
    int edges, free_end, removed, lowest_list, lists[LISTS];
    i64 change; // twice the energy that the removed nodes add
} Graph;

#define PROBLEM                                                                                    \
    int n, GLOBAL const int *row_start, GLOBAL const int *neighbour, GLOBAL const i64 *coupling,   \
        GLOBAL const i64 *spin_field
#define ROOM GLOBAL Node *nodes, GLOBAL End *ends, GLOBAL i64 *weights, GLOBAL Removal *removals

FUNCTION i64 size_of(i64 weight) { return (i64)abs(weight); }

FUNCTION void link_end(Graph *g, int end, int from, int to) {
    const End linked = {to, g->nodes[from].first_end, NONE};
    if (linked.next != NONE) g->ends[linked.next].previous = end;
    g->ends[end] = linked;
    g->nodes[from].first_end = end;
    g->nodes[from].degree++;
}

FUNCTION void unlink_end(Graph *g, int end) {
    const End old = g->ends[end];
    GLOBAL Node *from = g->nodes + g->ends[end ^ 1].to;
    if (old.previous == NONE) from->first_end = old.next;
    else g->ends[old.previous].next = old.next;
    if (old.next != NONE) g->ends[old.next].previous = old.previous;
    from->degree--;
}

// A weight of 0 deletes the edge.
OUT_OF_LINE void set_weight(Graph *g, int end, i64 weight) {
    const i64 growth = size_of(weight) - size_of(g->weights[end / 2]);
    g->nodes[g->ends[end].to].total += growth;
    g->nodes[g->ends[end ^ 1].to].total += growth;
    g->weights[end / 2] = weight;
    if (weight) return;
    unlink_end(g, end);
    unlink_end(g, end ^ 1);
    g->ends[end].next = g->free_end;
    g->free_end = end;
}

OUT_OF_LINE void add_edge(Graph *g, int a, int b, i64 weight) {
    if (!weight || a == b) return;
    if (a == FIXED || b == FIXED) {
        g->nodes[a == FIXED ? b : a].field += weight;
        return;
    }
    const int from = g->nodes[a].degree < g->nodes[b].degree ? a : b, to = a + b - from;
    int end = g->nodes[from].first_end;
    for (int tried = 1; end != NONE && g->ends[end].to != to; tried++)
        end = tried < LONGEST_SEARCH ? g->ends[end].next : NONE;
    if (end == NONE) {
        end = g->free_end;
        if (end == NONE) end = 2 * g->edges++;
        else g->free_end = g->ends[end].next;
        link_end(g, end, from, to);
        link_end(g, end ^ 1, to, from);
        g->weights[end / 2] = 0;
    }
    set_weight(g, end, g->weights[end / 2] + weight);
}

OUT_OF_LINE void move_to_list(Graph *g, int v, int list) {
    GLOBAL Node *node = g->nodes + v;
    if (list == node->list) return;
    if (node->list != NONE) {
        if (node->previous == NONE) g->lists[node->list] = node->next;
        else g->nodes[node->previous].next = node->next;
        if (node->next != NONE) g->nodes[node->next].previous = node->previous;
    }
    node->list = list;
    if (list == NONE) return;
    node->previous = NONE;
    node->next = g->lists[list];
    if (node->next != NONE) g->nodes[node->next].previous = v;
    g->lists[list] = v;
    g->lowest_list = min(g->lowest_list, list);
}

// List 0 is for the nodes that their field decides.
FUNCTION void enlist(Graph *g, int v) {
    const Node node = g->nodes[v];
    const int list = size_of(node.field) >= node.total ? 0 : node.degree + (node.field != 0);
    if (v != FIXED) move_to_list(g, v, list <= g->widest ? list : NONE);
}

// `block` gives each variable's node, from 1 to `count`.
OUT_OF_LINE void build(Graph *g, PROBLEM, GLOBAL const int *block, int count, GLOBAL const i8 *state) {
    const Node empty = {0, 0, NONE, 0, NONE, NONE, NONE, 0};
    g->edges = g->removed = g->lowest_list = g->change = 0;
    g->free_end = NONE;
    for (int list = 0; list < LISTS; list++) g->lists[list] = NONE;
    for (int v = 0; v <= count; v++) g->nodes[v] = empty;
    for (int i = 0; i < n; i++) {
        g->nodes[block[i]].field += state[i] ? -spin_field[i] : spin_field[i];
        for (int edge = row_start[i]; edge < row_start[i + 1]; edge++) {
            const int j = neighbour[edge];
            if (block[j] > block[i])
                add_edge(g, block[i], block[j], state[i] == state[j] ? -coupling[edge] : coupling[edge]);
        }
    }
}

FUNCTION void remove_decided(Graph *g, int v) {
    const i64 field = g->nodes[v].field;
    const Removal removal = {v, {FIXED, FIXED, FIXED}, {field < 0 ? -1 : 1, 0, 0}};
    g->removals[g->removed++] = removal;
    g->change += min(field, (i64)0);
    for (int end; (end = g->nodes[v].first_end) != NONE;) {
        const int other = g->ends[end].to;
        const i64 weight = g->weights[end / 2];
        set_weight(g, end, 0);
        g->nodes[other].field += field < 0 ? -weight : weight;
        g->change += field < 0 ? weight : 0;
        enlist(g, other);
    }
}

// The star becomes a triangle, whose edges cost what the star does when its centre chooses best.
FUNCTION void remove_star(Graph *g, int v, const int *others, const i64 *w) {
    const Removal removal = {v, {others[0], others[1], others[2]}, {w[0], w[1], w[2]}};
    g->removals[g->removed++] = removal;
    const i64 sum = w[0] + w[1] + w[2], together = min(sum, (i64)0);
    i64 alone[3]; // what it costs more if just this neighbour flips
    for (int k = 0; k < 3; k++) alone[k] = min(w[k], sum - w[k]) - together;
    g->change += together;
    add_edge(g, others[0], others[1], (alone[0] + alone[1] - alone[2]) / 2);
    add_edge(g, others[0], others[2], (alone[0] + alone[2] - alone[1]) / 2);
    add_edge(g, others[1], others[2], (alone[1] + alone[2] - alone[0]) / 2);
}

// Not exact: the node must flip with one neighbour, about the one that it costs most to part from.
FUNCTION void merge(Graph *g, int v, const int *others, const i64 *w, int count, Random *random) {
    int chosen = 0;
    float strongest = -INFINITY;
    for (int k = 0; k < count; k++) {
        const float strength = (float)w[k] * (2 + uniform(random));
        if (strength > strongest) strongest = strength, chosen = k;
    }
    const Removal removal = {v, {others[chosen], FIXED, FIXED}, {1, 0, 0}};
    g->removals[g->removed++] = removal;
    for (int k = 0; k < count; k++) add_edge(g, others[chosen], others[k], w[k]);
}

// Removes the enlisted node with the fewest edges, for as long as there is one.
OUT_OF_LINE void eliminate(Graph *g, Random *random) {
    while (g->lowest_list <= g->widest) {
        const int v = g->lists[g->lowest_list];
        if (v == NONE) {
            g->lowest_list++;
            continue;
        }
        move_to_list(g, v, NONE);
        if (g->lowest_list == 0) {
            remove_decided(g, v);
            continue;
        }
        int others[LISTS], count = g->nodes[v].field != 0;
        i64 w[LISTS];
        for (int k = 0; k < 3; k++) others[k] = FIXED, w[k] = k ? 0 : g->nodes[v].field;
        for (int end; (end = g->nodes[v].first_end) != NONE; count++) {
            others[count] = g->ends[end].to;
            w[count] = g->weights[end / 2];
            set_weight(g, end, 0);
        }
        if (count <= 3) remove_star(g, v, others, w);
        else merge(g, v, others, w, count, random);
        for (int k = 0; k < count; k++) enlist(g, others[k]);
    }
}

// What flipping a removed node costs, given for each of its three others whether that flips.
FUNCTION i64 cost_of_flip(const Removal r, int first, int second, int third) {
    return (first ? -r.weights[0] : r.weights[0]) + (second ? -r.weights[1] : r.weights[1]) +
           (third ? -r.weights[2] : r.weights[2]);
}
