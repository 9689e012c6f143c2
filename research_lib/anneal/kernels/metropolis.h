// What every annealing kernel shares. All energies are whole numbers, so every shape of a kernel
// runs the same chain, bit for bit.
//
// A variable x is stored as a mask: 0 for 0 and -1 for 1. Its field is the change in energy when it
// goes from 0 to 1. COUPLING and FIELD are the integer types that hold couplings and fields.
#include "philox.h"

#define TABLE_SIZE (1 << TABLE_BITS)
// Proposals are made in runs of 32, which read consecutive entries of the table.
#define RUN 32
#define TABLE_LENGTH (TABLE_SIZE + RUN)

// The change in energy if the variable flips: its field, negated where the mask is set.
#define FLIP_COST(field, mask) (((field) ^ (mask)) - (mask))

// Metropolis accepts a flip when cost < -T ln u. The table holds shuffled values of -ln u, so that
// a proposal needs no logarithm.
FUNCTION FIELD threshold(float temperature, float minus_log_u) {
    const float limit = FIELD_LIMIT, exact = temperature * minus_log_u;
    const float clamped = exact < -limit ? -limit : exact > limit ? limit : exact;
    const FIELD whole = (FIELD)clamped;
    return whole + ((float)whole < clamped);
}

typedef struct {
    float temperature;
    int culls; // whether selection comes before this sweep; only sparse kernels have it
} Step;
// A launch has a step for each sweep. If it is TEMPERED, it has one for each replica instead.
#define TEMPERATURE(steps, sweep, replica) (steps)[TEMPERED ? (replica) : (sweep)].temperature

// One launch's part of an anneal.
typedef struct {
    GLOBAL const float *table;
    GLOBAL const Step *steps;
    u64 seed;
    i64 first_sweep;
    int sweeps;
} Schedule;
#define SCHEDULE_ARGUMENTS                                                                         \
    GLOBAL const float *table, GLOBAL const Step *steps, u64 seed, i64 first_sweep, int sweeps
#define SCHEDULE {table, steps, seed, first_sweep, sweeps}

FUNCTION Words sweep_key(const Schedule schedule, int sweep, int stream) {
    const i64 count = schedule.first_sweep + sweep;
    return philox((u32)count, (u32)(count >> 32), stream, 0, schedule.seed);
}

// Where a run starts in the table. Philox gives each sweep a fresh key; this hash spreads it.
FUNCTION u32 table_slot(Words key, u32 run) {
    u32 bits = (run ^ key.x) * 0x9E3779B1u;
    bits ^= bits >> 15;
    return ((bits ^ key.y) * 0x85EBCA6Bu) >> (32 - TABLE_BITS);
}

// A dense kernel anneals n variables, which start at column `first` of rows that are `width` long,
// and at run `first_run` of the sweep. That is the whole problem, or one stretch of a tile.
#define WINDOW int n, int width, int first, int first_run
