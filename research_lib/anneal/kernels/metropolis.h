// What every annealing kernel shares. All energies are whole numbers, so every shape of a kernel
// runs the same chain, bit for bit.
//
// A variable x is stored as a mask: 0 for 0 and -1 for 1. Its field is the change in energy when it
// goes from 0 to 1. COUPLING and FIELD are the integer types that hold couplings and fields.
#include "philox.h"

#define TABLE_SIZE (1 << TABLE_BITS)
// The widest vector. Its proposals read consecutive entries of the table.
#define MAX_LANES 32
#define TABLE_LENGTH (TABLE_SIZE + MAX_LANES)

// The change in energy if the variable flips: its field, negated where the mask is set.
#define FLIP_COST(field, mask) (((field) ^ (mask)) - (mask))

// Metropolis accepts a flip when cost < -T ln u, for a uniform u. So that a proposal needs no
// logarithm, the range of u is cut into equal intervals, and the table lists them shuffled: the
// highest and the lowest -ln u of each, and its rank. Only a cost that lies between the two, about
// one in 8,000, needs u itself. For Gibbs's rule, ln((1 - u) / u) stands in place of -ln u.
#define HIGHEST(table) (table)
#define LOWEST(table) ((table) + TABLE_LENGTH)
#define RANKS(table) ((table) + 2 * TABLE_LENGTH)
#define INTERVALS(table) (table)[3 * TABLE_LENGTH]
#define IS_GIBBS(table) ((table)[3 * TABLE_LENGTH + 1] != 0)
#define FINE_BITS 45 // of u, within its interval
#define LOG_BITS 20

FUNCTION FIELD threshold(float temperature, float minus_log_u) {
    const float limit = FIELD_LIMIT, exact = temperature * minus_log_u;
    const float clamped = exact < -limit ? -limit : exact > limit ? limit : exact;
    const FIELD whole = (FIELD)clamped;
    return whole + ((float)whole < clamped);
}

typedef struct {
    float temperature;
    int culls; // whether to cull (cull.h) before this sweep; only sparse kernels do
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

// Where a vector's entries start in the table: a cheap hash of its number and the sweep's key.
FUNCTION u32 table_slot(Words key, u32 vector) {
    u32 bits = (vector ^ key.x) * 0x9E3779B1u;
    bits ^= bits >> 15;
    return ((bits ^ key.y) * 0x85EBCA6Bu) >> (32 - TABLE_BITS);
}

// A dense kernel's entry for the variable at this position. Reading 32 entries in a row is
// faster, but the table's pairs of neighbours are not quite uniform, which shows in samples at 1e-3.
FUNCTION u32 dense_entry(Words key, u32 position) {
    return EXACT ? table_slot(key, position) : table_slot(key, position / MAX_LANES) + position % MAX_LANES;
}

// The random words of one proposal, which `position` numbers within its sweep.
FUNCTION Words proposal_words(const Schedule schedule, int sweep, int replica, int position) {
    const i64 count = schedule.first_sweep + sweep;
    return philox((u32)count, (u32)(count >> 32), replica, 1 + position, schedule.seed);
}

// log2 with LOG_BITS bits after the point, in whole numbers, as devices round their own logarithms
// differently. Squaring a number doubles its logarithm, which brings up the next bit.
FUNCTION int fixed_log2(u64 value) {
    int log = 63;
    for (; value >> 63 == 0; value <<= 1) log--;
    u64 mantissa = value >> 32;
    for (int bit = 0; bit < LOG_BITS; bit++) {
        mantissa = mantissa * mantissa >> 31;
        const int carry = (int)(mantissa >> 32);
        mantissa >>= carry;
        log = 2 * log + carry;
    }
    return log;
}

// The threshold for a u drawn within the interval at this `entry` of the table.
OUT_OF_LINE FIELD exact_threshold(const Schedule schedule, int sweep, int replica, int position,
                                  u32 entry) {
    const Words words = proposal_words(schedule, sweep, replica, position);
    const u64 fine = (u64)words.x << (FINE_BITS - 32) | words.y % (1 << (FINE_BITS - 32));
    const u64 u = (u64)RANKS(schedule.table)[entry] << FINE_BITS | fine | 1;
    const u64 total = (u64)INTERVALS(schedule.table) << FINE_BITS;
    const int log = fixed_log2(IS_GIBBS(schedule.table) ? total - u : total) - fixed_log2(u);
    const float minus_log_u = (float)log * (0.693147182f / (1 << LOG_BITS));
    return threshold(TEMPERATURE(schedule.steps, sweep, replica), minus_log_u);
}

// Whether a flip is accepted, given that its cost is below the highest threshold of its `entry`.
FUNCTION int is_accepted(FIELD cost, const Schedule schedule, int sweep, int replica, int position,
                         u32 entry) {
    const float temperature = TEMPERATURE(schedule.steps, sweep, replica);
    return cost < threshold(temperature, LOWEST(schedule.table)[entry]) ||
           cost < exact_threshold(schedule, sweep, replica, position, entry);
}

// A dense kernel anneals n variables: the whole problem, or one stretch of a tile. They start at
// `first_row`, at column `first` of rows that are `width` long, and at `first_vector` of the sweep.
#define WINDOW int n, int width, int first_row, int first, int first_vector
