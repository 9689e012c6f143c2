// Adding rows of couplings to fields, on a CPU. The rows wait until there are BATCH of one sign.
// They are then summed in the narrow type ROW_SUM, and reach the fields in one pass.
#include "lanes.h"

#define BATCH 4
typedef struct {
    GLOBAL const Couplings *rows[BATCH];
    int count;
} Queue;

FUNCTION Fields queued_sum(const Queue *queue, int count, int v) {
    RowSums sum = 0;
    for (int k = 0; k < count; k++) sum += CONVERT(queue->rows[k][v], RowSums);
    return CONVERT(sum, Fields);
}

FUNCTION void apply(GLOBAL Fields *field, int n, Queue *queue, int count, int sign) {
    const Queue rows = *queue;
    for (int v = 0; v < n / LANES; v++) field[v] += (FIELD)sign * queued_sum(&rows, count, v);
    queue->count = 0;
}

FUNCTION void enqueue(GLOBAL Fields *field, int n, Queue *queue, GLOBAL const Couplings *row,
                      int sign) {
#ifdef FROM_MEMORY
    // Where no cache holds the rows, only one waits, and it is added while the next is fetched.
    GLOBAL const Couplings *last = queue->rows[0];
    for (int v = 0; v < n / LANES * queue->count; v++) {
        prefetch_vector(row + v);
        field[v] += (FIELD)sign * CONVERT(last[v], Fields);
    }
    queue->rows[0] = row, queue->count = 1;
#else
    queue->rows[queue->count++] = row;
    if (queue->count == BATCH) apply(field, n, queue, BATCH, sign);
#endif
}
