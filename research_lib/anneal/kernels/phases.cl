// Phase dynamics on a CPU, after "Cosm" (Zick, Shukla and Marakov, arXiv 2605.30355). A variable is
// an angle in 16 bits, which wraps round by itself. A work-item owns 32 replicas, one in each lane.
#include "philox.h"

#define LANES 32
#define VECTOR(type) type __attribute__((ext_vector_type(LANES), aligned(LANES)))
typedef VECTOR(unsigned short) Angles;
typedef VECTOR(float) Floats;
typedef VECTOR(int) Sums;
typedef VECTOR(i8) Bits;
#define HALF_TURN 0x8000
#define DIAMETERS 32

// A positive weight, in 256ths of the usual one, pushes the ends apart. Node n stays at angle 0, and
// stands for a variable at 0: a field is an edge to it.
typedef struct {
    int first, second, weight;
} Edge;
#define PROBLEM int n, int edge_count, GLOBAL const Edge *RESTRICT edges

// -1 in the lanes where the angle is in the second half of the circle, and else 0.
FUNCTION Angles is_behind(Angles angle) { return -(angle >> 15); }

OUT_OF_LINE void turn_replicas(PROBLEM, GLOBAL Angles *RESTRICT angle, GLOBAL const int *steps,
                               int sweeps, int first_sweep, u64 seed, int group) {
    for (int sweep = 0; sweep < sweeps; sweep++) {
        const int step = steps[sweep];
        for (int k = 0; k < edge_count; k++) {
            const Edge edge = edges[k];
            const Angles a = angle[edge.first], b = angle[edge.second], behind = is_behind(a - b);
            const Angles turn = ((unsigned short)(step * edge.weight / 256) ^ behind) - behind;
            angle[edge.first] = a + turn;
            if (edge.second < n) angle[edge.second] = b - turn;
        }
        if ((first_sweep + sweep) % 2) continue;
        // The angles in two opposite quarters turn together, which moves whole clusters.
        Angles window;
        for (int lane = 0; lane < LANES; lane++)
            window[lane] = philox(first_sweep + sweep, group, lane, 0, seed).x;
        for (int i = 0; i < n; i++) angle[i] += is_behind((angle[i] - window) << 1) & (unsigned short)step;
    }
}

// Cuts the circle in two, by whichever diameter is best for each replica.
OUT_OF_LINE void round_replicas(PROBLEM, GLOBAL const Angles *angle, GLOBAL Bits *state) {
    float most[LANES];
    Angles best = 0;
    for (int k = 0; k < DIAMETERS; k++) {
        const unsigned short shift = (2 * k + 1) * (HALF_TURN / DIAMETERS / 2);
        Floats cut = 0;
        for (int first = 0; first < edge_count; first += 4096) { // so many fit 32 bits
            Sums part = 0;
            for (int e = first; e < min(edge_count, first + 4096); e++) {
                const Angles apart = (angle[edges[e].first] + shift) ^ (angle[edges[e].second] + shift);
                part += -__builtin_convertvector(apart >> 15, Sums) & edges[e].weight;
            }
            cut += __builtin_convertvector(part, Floats);
        }
        for (int lane = 0; lane < LANES; lane++)
            if (k == 0 || cut[lane] > most[lane]) most[lane] = cut[lane], best[lane] = shift;
    }
    for (int i = 0; i < n; i++) state[i] = __builtin_convertvector((angle[i] + best) >> 15, Bits);
}

KERNEL turn(PROBLEM, GLOBAL Angles *angles, GLOBAL const int *steps, int sweeps, int first_sweep,
            int rounds, u64 seed, GLOBAL Bits *states) {
    GLOBAL Angles *own = angles + (i64)GROUP_ID * (n + 1);
    turn_replicas(n, edge_count, edges, own, steps, sweeps, first_sweep, seed, GROUP_ID);
    if (rounds) round_replicas(n, edge_count, edges, own, states + (i64)GROUP_ID * n);
}
