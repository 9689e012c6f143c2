// For GPU shapes, where the work-items of a group share one replica.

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
