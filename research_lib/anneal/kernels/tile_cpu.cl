// A tile's turn on a CPU: it adds flips to fields, and then proposes a stretch as dense_cpu.cl does.
// Memory sets the pace, so it reads several rows side by side, and asks for each well in advance.
#define FROM_MEMORY
#include "dense_cpu.cl"

#define SIDE_BY_SIDE 8
#define AHEAD (4096 / (int)sizeof(Couplings))
#define LISTED 8192 // variables whose flips are listed at once

typedef struct {
    int start, length;
} Stretch;

// Add the stretch's flips to these columns of the tile.
typedef struct {
    Stretch stretch;
    int from, to;
} Job;

// `count` jobs follow it. A replica's groups take `chunk` columns each, from column `first` on.
typedef struct {
    int replicas, width, top, left;
    Stretch proposed;
    int first, chunk, chunks, count;
} Order;

typedef GLOBAL const Couplings *Row;

// What a replica's flips in a stretch have added to its bits: 1, 0 or -1.
#define CHANGES(stretch)                                                                           \
    (messages + ((i64)order.replicas * (stretch).start + (i64)replica * (stretch).length) / LANES)

// Adds `count` rows to the first `length` vectors of fields. The next `count` are fetched.
FUNCTION void add_batch(const Row *rows, int count, int sign, int length, GLOBAL Fields *fields) {
    const int ahead = min(AHEAD, length);
    for (int v = 0; v < length; v++) {
        const int is_next = v + ahead >= length;
        Fields sum = 0;
#pragma unroll
        for (int k = 0; k < count; k++) {
            prefetch_vector(rows[k + is_next * count] + v + ahead - is_next * length);
            sum += CONVERT(rows[k][v], Fields);
        }
        fields[v] += FLIP_COST(sum, (FIELD)sign);
    }
}

// The first `ups` rows are added and the rest subtracted.
OUT_OF_LINE void add_rows(Row *rows, int ups, int count, int length, GLOBAL Fields *fields) {
    for (int k = 0; k < SIDE_BY_SIDE; k++) rows[count + k] = rows[count - 1];
    for (int k = 0; k < count;) {
        const int sign = -(k >= ups), left = (sign ? count : ups) - k;
        if (left >= SIDE_BY_SIDE) add_batch(rows + k, SIDE_BY_SIDE, sign, length, fields), k += SIDE_BY_SIDE;
        else if (left >= 3) add_batch(rows + k, 3, sign, length, fields), k += 3;
        else add_batch(rows + k, 1, sign, length, fields), k += 1;
    }
}

OUT_OF_LINE int list_rows(const Replica r, GLOBAL const Masks *changes, int vectors, int change,
                          int first_row, Row *rows) {
    int count = 0;
    for (int v = 0; v < vectors; v++)
        for (u32 bits = lane_bits(CONVERT(changes[v] == (i8)change, Fields)); bits; bits &= bits - 1)
            rows[count++] = STORED_ROW(r, first_row + v * LANES + LOWEST_BIT(bits));
    return count;
}

OUT_OF_LINE void do_job(Replica r, const Job job, int first_row, GLOBAL const Masks *changes) {
    Row rows[LISTED + SIDE_BY_SIDE];
    for (int k = 0; k < BLOCKS; k++) r.blocks[k] += job.from / LANES;
    for (int i = 0; i < job.stretch.length; i += LISTED) {
        const int vectors = min(LISTED, job.stretch.length - i) / LANES;
        const int ups = list_rows(r, changes + i / LANES, vectors, 1, first_row + i, rows);
        const int all = ups + list_rows(r, changes + i / LANES, vectors, -1, first_row + i, rows + ups);
        if (all) add_rows(rows, ups, all, (job.to - job.from) / LANES, r.field + job.from / LANES);
    }
}

OUT_OF_LINE void do_work(Replica r, GLOBAL const Order *given, GLOBAL Masks *messages, int group,
                         const Schedule schedule) {
    const Order order = *given;
    const int replica = group / order.chunks, from = order.first + group % order.chunks * order.chunk;
    for (int k = 0; k < order.count; k++) {
        Job job = ((GLOBAL const Job *)(given + 1))[k];
        job.from = max(job.from, from), job.to = min(job.to, from + order.chunk);
        if (job.from < job.to) do_job(r, job, job.stretch.start - order.top, CHANGES(job.stretch));
    }
    if (!order.proposed.length) return;

    const int start = order.proposed.start, skipped = (start - order.left) / LANES;
    r.n = order.proposed.length, r.first_row = start - order.top, r.first_vector = start / MAX_LANES;
    r.field += skipped, r.state += skipped;
    for (int k = 0; k < BLOCKS; k++) r.blocks[k] += skipped;
    GLOBAL Masks *changes = CHANGES(order.proposed);
    for (int v = 0; v < r.n / LANES; v++) changes[v] = r.state[v];
    anneal_replica(r, replica, schedule);
    for (int v = 0; v < r.n / LANES; v++) changes[v] -= r.state[v];
}

#define BLOCK_NAME(k) , coupling##k

KERNEL work(GLOBAL const Order *order, i64 sweep, u64 seed, GLOBAL Masks *messages,
            GLOBAL Fields *fields, GLOBAL i64 *energies, GLOBAL const Step *steps,
            GLOBAL Masks *states, GLOBAL const float *table,
            GLOBAL const Couplings *coupling FOR_LATER_BLOCKS(BLOCK_ARGUMENT)) {
    const int replica = GROUP_ID / order->chunks;
    const i64 own = (i64)replica * order->width / LANES;
    const Replica r = {0, order->width, 0, 0, {coupling FOR_LATER_BLOCKS(BLOCK_NAME)}, fields + own,
                       states + own, states + own, energies + replica, energies + order->replicas + replica};
    const Schedule schedule = {table, steps, seed, sweep, 1};
    do_work(r, order, messages, GROUP_ID, schedule);
}
