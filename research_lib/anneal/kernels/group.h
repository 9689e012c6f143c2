// For GPU shapes, where the work-items of a group share one replica.

// A launch IN_WAVES has only some of the replicas, so that it ends soon however many there are.
#ifdef IN_WAVES
#define WAVE , int first_replica
#define REPLICA (first_replica + GROUP_ID)
#else
#define WAVE
#define REPLICA GROUP_ID
#endif

// Every work-item passes its part and gets the total. `parts` is the group's scratch space.
FUNCTION i64 group_sum(i64 part, SHARED_POINTER i64 *parts) {
    parts[ITEM_ID] = part;
    BARRIER();
    for (int half_size = GROUP_SIZE / 2; half_size > 0; half_size /= 2) {
        if (ITEM_ID < half_size) parts[ITEM_ID] += parts[ITEM_ID + half_size];
        BARRIER();
    }
    const i64 total = parts[0];
    BARRIER();
    return total;
}
