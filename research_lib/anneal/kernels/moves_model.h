// A quadratic program, and one replica of its search. methods/moves/tables.py fills in the tables.
// A field such as `entries` is where a list begins. It ends where the next record's begins.

#include "xoshiro.h"

typedef struct {
    double low, high, linear, square;
    int group, place;  // its group, or -1, and its place among the members
    int column;        // of a grid, or -1
    int is_pair;       // whether it has two values alone
    // A bit in no row or grid, and alone or in a one-hot group of such bits.
    int is_simple;
    int couplings, entries;
} Variable;

// `count` of its members are 1, and a replica lists them from `chosen[slots]`.
typedef struct {
    int first, size, slots, count;
} Group;

typedef struct {
    double low, high, margin, weight;
    int power;  // of a soft row's violation, or 0 for a hard row
    int entries;
} Row;

// A row holds coefficient * variable * partner. `index` is the variable or the row, whichever the
// list is not by.
typedef struct {
    double coefficient;
    int index, partner;
} Entry;

// Literal 2 * v + b holds while bit v is b. It must not hold together with `other`, in whose own
// list this clash is at `twin`.
typedef struct {
    int other, twin;
} Clash;

// A hard row's penalty is weight * violation + price * sum.
typedef struct {
    double sum, trial;  // without and with the move that is being tried
    double weight, price;
    i64 is_suspect;
} RowState;

typedef struct {
    int slot;    // in `chosen`
    int holder;  // of the column that goes by this variable: the one that is 1, or -1
    int is_changed, is_suspect;
} VariableState;

typedef struct {
    double energy;     // the objective, with the penalties of soft rows
    double violation;  // in total, of the hard rows and clashes
    double best_violation, best_energy;
    double cycle_violation, cycle_energy;  // the best since the last start
    double scale;                          // of all weights and prices
    // Counts of sweeps, of moves that began at a variable drawn from all, and of those among them
    // that were accepted though clearly uphill.
    i64 sweeps, drawn, uphill;
    int broken, suspect_count, change_count, next_recent;
    Random random;
} Replica;

typedef struct {
    int n, m, movable_count, is_dense, has_table;
    GLOBAL const Variable *variables;
    GLOBAL const Group *groups;
    GLOBAL const Row *rows;
    GLOBAL const Entry *by_variable, *by_row;
    GLOBAL const Clash *clashes;
    GLOBAL const int *movable, *members, *neighbours, *clash_starts;
    GLOBAL const double *couplings, *table;

    GLOBAL double *x, *best;
    GLOBAL double *fields;  // the objective's slope along each variable, but for its square
    GLOBAL i64 *blocked;    // by literal: the weight of its clashes with literals that hold
    GLOBAL int *clash_weights, *chosen;
    GLOBAL int *changes;   // the variables that may differ from `best`
    GLOBAL int *suspects;  // all that break something, and some that no longer do: v, or n + row
    GLOBAL int *recent;    // the variables of the latest moves, as many as are movable
    GLOBAL VariableState *own;
    GLOBAL RowState *sums;
    Replica r;
} Search;

#define FIRST_CLASH_WEIGHT 4096

// Most loops here make a few turns. To unroll or vectorise them slows both compiling and running.
#ifdef __clang__
#define COMPACT OUT_OF_LINE __attribute__((cold))
#else
#define COMPACT OUT_OF_LINE
#endif

FUNCTION double larger(double a, double b) { return a > b ? a : b; }
FUNCTION double smaller(double a, double b) { return a < b ? a : b; }

FUNCTION double excess(GLOBAL const Row *row, double sum) {
    const double by = larger(row->low - sum, sum - row->high);
    return by > row->margin ? by : 0;
}

FUNCTION int literal(const Search *s, int v) { return 2 * v + (s->x[v] == 1); }
FUNCTION int holds(const Search *s, int l) { return s->x[l >> 1] == (l & 1); }

FUNCTION double coupling(const Search *s, int u, int v) {
    if (s->has_table) return s->table[(i64)u * s->n + v];
    int first = s->variables[u].couplings, count = s->variables[u + 1].couplings - first;
    if (!count) return 0;
    for (; count > 1; count -= count / 2)
        if (s->neighbours[first + count / 2] <= v) first += count / 2;
    return s->neighbours[first] == v ? s->couplings[first] : 0;
}
