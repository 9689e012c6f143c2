// Which of the LANES replicas in a vector accept a flip. Include it after metropolis.h and lanes.h.
// A cost between its entry's two thresholds is refused unless EXACT is set, to save a comparison.

typedef struct {
    Schedule schedule;
    Words key;
    int number, first_replica;
    int is_scaled; // whether all the thresholds are ready, or must be scaled as they are read
} Sweep;

typedef struct {
    Fields accepted, doubtful; // the lanes whose cost is below both thresholds, and between them
} Verdict;

typedef VECTOR(float) Floats;
typedef struct __attribute__((packed)) {
    Floats values;
} UnalignedFloats;

#if TEMPERED

// Lanes at different temperatures cannot share one scaled table.
typedef struct {
    Floats temperatures;
} Thresholds;

FUNCTION void start_thresholds(Thresholds *t, const Schedule schedule, int first_replica,
                               GLOBAL const float *scales) {
    for (int lane = 0; lane < LANES; lane++)
        LANE(t->temperatures, lane) = schedule.steps[first_replica + lane].temperature;
}

FUNCTION int scale_if_worth_it(Thresholds *t, const Schedule schedule, int sweep, int n) { return 1; }

FUNCTION Floats limits(Thresholds *t, GLOBAL const float *entries) {
    return t->temperatures * ((GLOBAL const UnalignedFloats *)entries)->values;
}

// The two comparisons are added before they are narrowed, as narrowing costs more than they do.
FUNCTION Verdict compare(Thresholds *t, const Sweep now, int position, Fields cost, u32 slot) {
    const Floats wide = CONVERT(cost, Floats);
    const Floats lowest = limits(t, LOWEST(now.schedule.table) + slot);
    const Floats highest = EXACT ? limits(t, HIGHEST(now.schedule.table) + slot) : lowest;
    const Fields below = CONVERT(BELOW(wide, lowest) + BELOW(wide, highest), Fields);
    const Verdict verdict = {BELOW(below, (FIELD)-1), -(below & (FIELD)1)};
    return verdict;
}

#elif SCALED

// Each variable has its own multiple of the temperature. Small thresholds are found in 16 bits.
typedef VECTOR(i16) Shorts;
typedef VECTOR(int) Ints;
typedef struct __attribute__((packed)) {
    Shorts values;
} UnalignedShorts;
typedef struct {
    i16 entries[TABLE_LENGTH]; // 2,048 times the lowest
    GLOBAL const float *scales;
    float temperature, factor; // the sweep's, and that times 32 << shift
    i16 shift;                 // the bits after the point in a threshold; -1 if none would do
} Thresholds;

FUNCTION void start_thresholds(Thresholds *t, const Schedule schedule, int first_replica,
                               GLOBAL const float *scales) {
    t->scales = scales;
    for (int k = 0; k < TABLE_LENGTH; k++) {
        const float entry = LOWEST(schedule.table)[k];
        t->entries[k] = (i16)(2048 * (entry < -1 ? -1 : entry));
    }
}

// The factor comes to between 256 and 512, so that scales from 1/32 to 64 fit 16 bits well.
FUNCTION int scale_if_worth_it(Thresholds *t, const Schedule schedule, int sweep, int n) {
    t->temperature = schedule.steps[sweep].temperature;
    t->shift = t->temperature > 0 && t->temperature < 16 ? 0 : -1;
    t->factor = 32 * t->temperature;
    while (t->shift >= 0 && t->shift < 15 && t->factor < 256) t->factor *= 2, t->shift++;
    return 1;
}

FUNCTION Verdict compare(Thresholds *t, const Sweep now, int position, Fields cost, u32 slot) {
    const float scale = t->scales[position];
    Verdict verdict = {0, 0};
    if (sizeof(FIELD) <= 2 && t->shift >= 0) {
        const Ints entries = CONVERT(((const UnalignedShorts *)(t->entries + slot))->values, Ints);
        const Shorts factor = (i16)min((int)(t->factor * scale), 32767);
        const Shorts limit = CONVERT(entries * CONVERT(factor, Ints) >> 16, Shorts) >> t->shift;
        verdict.accepted = ~CONVERT(BELOW(limit, CONVERT(cost, Shorts)), Fields);
    } else {
        GLOBAL const float *entries = LOWEST(now.schedule.table) + slot;
        const Floats limit = t->temperature * scale * ((GLOBAL const UnalignedFloats *)entries)->values;
        verdict.accepted = CONVERT(BELOW(CONVERT(cost, Floats), limit), Fields);
    }
    return verdict;
}

#else

typedef struct {
    FIELD columns[1 + EXACT][TABLE_LENGTH]; // the lowest, and the highest
    float scaled_for;                       // the temperature that all are scaled for, or -1
} Thresholds;

FUNCTION void start_thresholds(Thresholds *t, const Schedule schedule, int first_replica,
                               GLOBAL const float *scales) {
    t->scaled_for = -1;
}

FUNCTION void scale_column(Thresholds *t, const Schedule schedule, int sweep, int highest, u32 first,
                           int count) {
    GLOBAL const float *column = highest ? HIGHEST(schedule.table) : LOWEST(schedule.table);
    scale(t->columns[highest], column, schedule.steps[sweep].temperature, first, count);
}

FUNCTION int scale_if_worth_it(Thresholds *t, const Schedule schedule, int sweep, int n) {
    if (t->scaled_for == schedule.steps[sweep].temperature) return 1;
    t->scaled_for = -1;
    if (EXACT && !lasts(schedule, sweep, 0, (i64)n * LANES)) return 0;
    for (int k = 0; k <= EXACT; k++) scale_column(t, schedule, sweep, k, 0, TABLE_LENGTH);
    t->scaled_for = schedule.steps[sweep].temperature;
    return 1;
}

FUNCTION Fields is_below(Thresholds *t, const Sweep now, Fields cost, u32 slot, int highest) {
    if (EXACT && !now.is_scaled) scale_column(t, now.schedule, now.number, highest, slot, LANES);
    return BELOW(cost, ((const UnalignedFields *)(t->columns[highest] + slot))->values);
}

FUNCTION Verdict compare(Thresholds *t, const Sweep now, int position, Fields cost, u32 slot) {
    const Fields accepted = is_below(t, now, cost, slot, 0);
    const Verdict verdict = {accepted, is_below(t, now, cost, slot, EXACT) ^ accepted};
    return verdict;
}

#endif

FUNCTION Sweep start_sweep(Thresholds *t, const Schedule schedule, int sweep, int first_replica,
                           int n) {
    const Sweep now = {schedule, sweep_key(schedule, sweep, first_replica / MAX_LANES), sweep,
                       first_replica, scale_if_worth_it(t, schedule, sweep, n)};
    return now;
}

// The variable to propose under RANDOM_ORDER, where a vector holds just one replica.
FUNCTION int drawn_variable(const Sweep now, int position, int n) {
    return (u64)proposal_words(now.schedule, now.number, now.first_replica, position).z * n >> 32;
}

// Decides the `doubtful` lanes, whose costs lie within their intervals of the table.
OUT_OF_LINE void settle(FIELD *accepted, const FIELD *costs, u32 doubtful, const Schedule schedule,
                        int sweep, int first_replica, int position, u32 slot) {
    for (; doubtful; doubtful &= doubtful - 1) {
        const int lane = LOWEST_BIT(doubtful), replica = first_replica + lane;
        const FIELD limit = exact_threshold(schedule, sweep, replica, position, slot + lane);
        accepted[lane] = -(costs[lane] < limit);
    }
}

FUNCTION Fields accepting_lanes(Thresholds *t, const Sweep now, int position, Fields cost) {
    const u32 slot = table_slot(now.key, position) + now.first_replica % MAX_LANES;
    const Verdict verdict = compare(t, now, position, cost, slot);
    const u32 doubtful = EXACT ? lane_bits(verdict.doubtful) : 0;
    if (__builtin_expect(!doubtful, 1)) return verdict.accepted;
    Fields copies[2] = {verdict.accepted, cost}; // copies, so that the originals can stay in registers
    settle((FIELD *)copies, (FIELD *)(copies + 1), doubtful, now.schedule, now.number,
           now.first_replica, position, slot);
    return copies[0];
}
