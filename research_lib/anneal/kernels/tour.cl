// Iterated local search of a tour, with one work-item for each replica. A kick changes four edges,
// chains of 3-opt moves then shorten the tour around them, and Metropolis's rule keeps the outcome
// or goes back. If distances are asymmetric, only moves that reverse no segment are made.

#include "permutation.h"

#define DEPTH 8  // the most moves in a chain

// What a replica keeps between launches, beside its rows. All but `random` starts as 0.
typedef struct {
    Random random;
    double length, best_length;
    i64 kicks, cycle;
    int head, waiting;  // of the queue
} Replica;

typedef struct {
    int n, width, is_symmetric;
    GLOBAL const double *distances;
    GLOBAL const int *neighbours;  // `width` for each city, the nearest first
    GLOBAL const double *neighbour_distances;
    GLOBAL int *kept, *best, *trial;  // three tours
    GLOBAL int *position;             // of each city in `trial`
    GLOBAL int *queue, *is_queued;    // the cities at which a move may gain
    Replica own;
    // What the chain has done so far: the segments that it reversed, and the edges that it added.
    int reversals, firsts[3 * DEPTH], counts[3 * DEPTH];
    int additions, added[2 * DEPTH];
} Search;

FUNCTION double edge(const Search *s, int from, int to) { return s->distances[from * s->n + to]; }

// For i from -n to 2n - 1.
FUNCTION int wrap(const Search *s, int i) { return i < 0 ? i + s->n : i >= s->n ? i - s->n : i; }

// A `way` is 1 along the tour, and -1 against it.
FUNCTION int beside(const Search *s, int city, int way) {
    return s->trial[wrap(s, s->position[city] + way)];
}

FUNCTION int steps(const Search *s, int from, int to, int way) {
    return wrap(s, way * (s->position[to] - s->position[from]));
}

// The position that follows the edge from a city to the one beside it.
FUNCTION int cut(const Search *s, int city, int way) {
    return wrap(s, s->position[city] + (way > 0));
}

OUT_OF_LINE void enqueue(Search *s, int city) {
    if (s->is_queued[city]) return;
    s->is_queued[city] = 1;
    s->queue[wrap(s, s->own.head + s->own.waiting++)] = city;
}

OUT_OF_LINE void flip(Search *s, int first, int count) {
    const int n = s->n;
    GLOBAL int *trial = s->trial, *position = s->position;
    int i = first, j = wrap(s, first + count - 1);
    for (; count > 1; count -= 2) {
        const int a = trial[i], b = trial[j];
        trial[i] = b, position[b] = i, i = i + 1 < n ? i + 1 : 0;
        trial[j] = a, position[a] = j, j = j ? j - 1 : n - 1;
    }
}

// A flip that can be undone, and whose ends are searched again.
OUT_OF_LINE void reverse(Search *s, int first, int count) {
    const int end = wrap(s, first + count);
    enqueue(s, s->trial[wrap(s, first - 1)]), enqueue(s, s->trial[first]);
    enqueue(s, s->trial[wrap(s, end - 1)]), enqueue(s, s->trial[end]);
    s->firsts[s->reversals] = first, s->counts[s->reversals++] = count;
    flip(s, first, count);
}

FUNCTION int edge_key(int a, int b) { return a < b ? a << 16 | b : b << 16 | a; }
FUNCTION void note_added(Search *s, int a, int b) { s->added[s->additions++] = edge_key(a, b); }
FUNCTION bool was_added(const Search *s, int a, int b) {
    for (int k = 0; k < s->additions; k++)
        if (s->added[k] == edge_key(a, b)) return true;
    return false;
}

// Replaces the edge a-b and the one that leaves c in the same way, so that a is joined to c.
OUT_OF_LINE void two_opt(Search *s, int a, int b, int c) {
    const int way = beside(s, a, 1) == b ? 1 : -1, i = cut(s, a, way), j = cut(s, c, way);
    const int count = wrap(s, j - i), is_shorter = 2 * count < s->n;
    reverse(s, is_shorter ? i : j, is_shorter ? count : s->n - count);
}

// Visits the segments between these cuts in the opposite order, each in its old direction.
OUT_OF_LINE void reorder(Search *s, int *cuts, int count) {
    for (int k = 1; k < count; k++)
        for (int i = k; i && cuts[i - 1] > cuts[i]; i--) {
            const int larger = cuts[i - 1];
            cuts[i - 1] = cuts[i], cuts[i] = larger;
        }
    int sizes[4], longest = 0;  // which stays where it is
    for (int k = 0; k < count; k++) {
        sizes[k] = (k + 1 < count ? cuts[k + 1] : cuts[0] + s->n) - cuts[k];
        if (sizes[k] > sizes[longest]) longest = k;
    }
    for (int k = 0; k < count; k++)
        if (k != longest) reverse(s, cuts[k], sizes[k]);
    reverse(s, cuts[(longest + 1) % count], s->n - sizes[longest]);
}

// A move removes t1-t2, adds t2-t3, removes t3-t4, adds t4-t5, removes t5-t6 and adds t6-t1. The
// names are Lin and Kernighan's. Against the tour's way, every edge leads from even to odd.
typedef enum { NONE, TWO_OPT, TWO_OPT_TWICE, REVERSE_BOTH, EXCHANGE } Kind;
typedef struct {
    Kind kind;
    int t3, t4, t5, t6;
    double gain;  // without the last edge
    bool is_shorter;
} Move;

// A gain must be more than its rounding error, or moves could go round in a circle.
FUNCTION bool shortens(const Search *s, double gain, int from, int to, double size) {
    return gain - edge(s, from, to) > 1e-13 * (size + fabs(gain));
}

// The first move that shortens the tour, or else the one that gains most before its last edge.
// Each partial sum must gain. `size` bounds the lengths that `gain` was summed from.
OUT_OF_LINE Move find_move(const Search *s, int t1, int t2, double gain, double size) {
    const int width = s->width, way = beside(s, t1, -1) == t2 ? -1 : 1;
    Move best = {NONE};
    for (int i = t2 * width; i < (t2 + 1) * width && s->neighbour_distances[i] < gain; i++) {
        const int t3 = s->neighbours[i], span = steps(s, t2, t3, way);
        if (span == 1 || t3 == t1) continue;
        for (int closes = s->is_symmetric; closes >= 0; closes--) {
            const int t4 = beside(s, t3, closes ? -way : way);
            if (was_added(s, t4, t3)) continue;
            const double removed = edge(s, t4, t3);
            const double open = gain - s->neighbour_distances[i] + removed;
            const double sizes = size + fabs(removed) + fabs(open);
            if (closes && shortens(s, open, t4, t1, sizes)) {
                const Move move = {TWO_OPT, t3, t4, 0, t4, open, true};
                return move;
            }
            for (int j = t4 * width; j < (t4 + 1) * width; j++) {
                const double rest = open - s->neighbour_distances[j];
                if (rest <= 0) break;
                const int t5 = s->neighbours[j], is_inside = steps(s, t2, t5, way) < span;
                if (t5 == t3 || t5 == t1 || !(closes || is_inside)) continue;
                // An open move has cut off the loop t2...t3, which either edge of t5 lets back in.
                for (int turns = !closes && s->is_symmetric && t5 != t2; turns >= 0; turns--) {
                    const int t6 = beside(s, t5, is_inside && !turns ? way : -way);
                    const double total = rest + edge(s, t6, t5);
                    const bool is_shorter = shortens(s, total, t6, t1, sizes + rest);
                    if (!is_shorter && (total <= best.gain || t6 == t4 || was_added(s, t6, t5)))
                        continue;
                    const Kind kind = closes ? TWO_OPT_TWICE : turns ? REVERSE_BOTH : EXCHANGE;
                    const Move move = {kind, t3, t4, t5, t6, total, is_shorter};
                    if (is_shorter) return move;
                    best = move;
                }
            }
        }
    }
    return best;
}

OUT_OF_LINE void make_move(Search *s, int t1, int t2, const Move *m) {
    const int way = beside(s, t1, 1) == t2 ? 1 : -1;
    int cuts[] = {cut(s, t1, way), cut(s, m->t3, way), cut(s, m->t5, way)};
    if (m->kind == EXCHANGE) reorder(s, cuts, 3);
    else if (m->kind == REVERSE_BOTH) two_opt(s, t1, t2, m->t6), two_opt(s, t2, m->t5, m->t3);
    else two_opt(s, t1, t2, m->t4);
    if (m->kind == TWO_OPT_TWICE) two_opt(s, t1, m->t4, m->t6);
}

// A chain of moves, each of which removes the last edge of the one before. It is undone unless it
// comes to a shorter tour.
OUT_OF_LINE bool improve(Search *s, int t2, int way) {
    const int t1 = beside(s, t2, -way), waiting = s->own.waiting;
    double gain = edge(s, t2, t1), size = fabs(gain);
    s->reversals = s->additions = 0;
    for (int depth = 1;; depth++) {
        const Move move = find_move(s, t1, t2, gain, size);
        if (move.kind == NONE || (!move.is_shorter && depth == DEPTH)) break;
        make_move(s, t1, t2, &move);
        if (move.is_shorter) return true;
        note_added(s, t2, move.t3), note_added(s, move.t4, move.t5);
        size += fabs(edge(s, move.t4, move.t3)) + fabs(edge(s, move.t6, move.t5)) + move.gain;
        t2 = move.t6, gain = move.gain;
    }
    while (s->reversals--) flip(s, s->firsts[s->reversals], s->counts[s->reversals]);
    while (s->own.waiting > waiting)
        s->is_queued[s->queue[wrap(s, s->own.head + --s->own.waiting)]] = 0;
    return false;
}

// A double bridge, which no one move undoes, between cities that a random walk finds. An asymmetric
// tour sometimes has a segment reversed instead, as its moves never do that.
OUT_OF_LINE void kick(Search *s) {
    Random *random = &s->own.random;
    const int count = s->n < 4 ? s->n : 4, walk = 2 << below(random, 6);
    int cuts[4], city = below(random, s->n);
    for (int k = 0; k < count;) {
        for (int step = 0; step < walk; step++)
            city = s->neighbours[city * s->width + below(random, s->width)];
        if (!below(random, 8)) city = below(random, s->n);  // the walk may be shut in
        cuts[k] = cut(s, city, 2 * below(random, 2) - 1);
        int is_new = 1;
        for (int earlier = 0; earlier < k; earlier++) is_new &= cuts[earlier] != cuts[k];
        k += is_new;
    }
    s->reversals = 0;
    if (!s->is_symmetric && !below(random, 8)) reverse(s, cuts[0], wrap(s, cuts[1] - cuts[0]));
    else reorder(s, cuts, count);
    s->own.kicks++;
}

OUT_OF_LINE double length_of(const Search *s, GLOBAL const int *tour) {
    double length = edge(s, tour[s->n - 1], tour[0]);
    for (int i = 1; i < s->n; i++) length += edge(s, tour[i - 1], tour[i]);
    return length;
}

OUT_OF_LINE void go_back(Search *s) {
    copy(s->n, s->kept, s->trial);
    for (int i = 0, n = s->n; i < n; i++) s->position[s->trial[i]] = i;
}

// Lengths are summed afresh: a running sum would lose small edges once it had met a huge one.
OUT_OF_LINE void keep_or_go_back(Search *s, double allowed_rise) {
    const double length = length_of(s, s->trial);
    if (length - s->own.length > allowed_rise) return go_back(s);
    s->own.length = length;
    copy(s->n, s->trial, s->kept);
    if (length >= s->own.best_length) return;
    s->own.best_length = length;
    copy(s->n, s->trial, s->best);
}

OUT_OF_LINE void begin_cycle(Search *s) {
    copy(s->n, s->best, s->kept);
    go_back(s);
    s->own.length = s->own.best_length = length_of(s, s->best);
    for (int city = 0; city < s->n && !s->own.kicks; city++) enqueue(s, city);
}

// The unit of `heat` is how far the best tour's mean edge is above the `least` that it could be.
// A few long edges can swell that, so it has a cap. Heat pays only if there is time to cool every
// part of the tour, so it grows with the kicks that each city has had.
OUT_OF_LINE void sweep(Search *s, double held, double heat, double least, double cap) {
    Replica *own = &s->own;
    for (int step = 0; step < 100 + s->n / 16; step++) {
        if (!own->waiting) {
            const double unit = fmin(fabs(own->best_length / s->n - least), cap);
            const double temperature = held + heat * unit * log(1 + own->kicks / (100.0 * s->n));
            keep_or_go_back(s, -temperature * log(uniform(&own->random)));
            kick(s);
        }
        const int city = s->queue[own->head];
        own->head = wrap(s, own->head + 1), own->waiting--, s->is_queued[city] = 0;
        if (improve(s, city, -1) || (s->is_symmetric && improve(s, city, 1))) enqueue(s, city);
    }
    if (!own->kicks) keep_or_go_back(s, 1e308);  // the first descent may outlast the search
}

KERNEL search(GLOBAL Record *records, GLOBAL int *rows, int n, i64 sweeps, int width,
              int is_symmetric, GLOBAL const double *distances, GLOBAL const int *neighbours,
              GLOBAL const double *neighbour_distances, double least, double cap, i64 cycle,
              double held, double heat) {
    if (n < 3 || !sweeps) return;
    GLOBAL Replica *replica = (GLOBAL Replica *)(records + GLOBAL_ID);
    GLOBAL int *row = rows + GLOBAL_ID * 6 * n;
    Search s = {n, width, is_symmetric, distances, neighbours, neighbour_distances,
                row, row + n, row + 2 * n, row + 3 * n, row + 4 * n, row + 5 * n, *replica};
    if (s.own.cycle != cycle) s.own.cycle = cycle, begin_cycle(&s);
    for (; sweeps > 0; sweeps--) sweep(&s, held, heat, least, cap);
    *replica = s.own;
}
