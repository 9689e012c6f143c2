// Culling, as in population annealing: among up to 32 replicas, the worst one or two
// become copies of the best. Each copy then goes its own way, on its own random numbers.
#define CULLED(size) (((size) + 8) / 16)

// Lists the replicas from the lowest energy to the highest; ties keep their order.
FUNCTION void rank_replicas(const i64 *energies, int size, int *ranking) {
    for (int k = 0; k < size; k++) {
        int rank = 0;
        for (int other = 0; other < size; other++)
            rank += energies[other] < energies[k] + (other < k);
        ranking[rank] = k;
    }
}
