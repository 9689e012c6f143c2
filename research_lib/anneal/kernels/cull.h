// Culling, as in population annealing: among up to 32 replicas, the worst one or two
// become copies of the best. Each copy then goes its own way, on its own random numbers.
#define CULLED(size) (((size) + 8) / 16)

// Replicas rank from the lowest energy to the highest, and ties keep their order.
#define IS_AHEAD(energies, other, k) ((energies)[other] < (energies)[k] + ((other) < (k)))
