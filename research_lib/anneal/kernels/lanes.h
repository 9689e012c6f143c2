// Vectors of LANES values for CPUs. OpenCL's own vector types stop at 16 values, half of an AVX2
// register of bytes, so these are Clang's. With one lane they are plain numbers, for any compiler.

#if LANES > 1

// Buffers are aligned to 128 bytes, which is less than the widest of these vectors would assume.
#define VECTOR(type) type __attribute__((ext_vector_type(LANES), aligned(LANES)))
#define CONVERT(values, type) __builtin_convertvector(values, type)
#define BELOW(a, b) ((a) < (b))
#define LANE(values, lane) (values)[lane]

#else

#define VECTOR(type) type
#define CONVERT(values, type) ((type)(values))
#define BELOW(a, b) (-((a) < (b)))
#define LANE(values, lane) (values)

#endif

typedef VECTOR(i8) Masks;
typedef VECTOR(COUPLING) Couplings;
typedef VECTOR(FIELD) Fields;
typedef VECTOR(ROW_SUM) RowSums; // of up to four couplings
typedef VECTOR(i64) Energies;

// For loads that start anywhere in the table.
typedef struct __attribute__((packed)) {
    Fields values;
} UnalignedFields;

// Into the second cache, which can wait for more lines at once than the first.
FUNCTION void prefetch_vector(GLOBAL const Couplings *couplings) {
#if LANES > 1 && (defined(__x86_64__) || defined(__aarch64__))
#pragma unroll
    for (int byte = 0; byte < sizeof(Couplings); byte += 64)
        __builtin_prefetch((const void *)((size_t)couplings + byte), 0, 2);
#endif
}

FUNCTION void scale(FIELD *thresholds, GLOBAL const float *column, float temperature, u32 first,
                    int count) {
    thresholds += first, column += first;
    for (int k = 0; k < count; k++) thresholds[k] = threshold(temperature, column[k]);
}

// Whether this sweep's temperature lasts for as many proposals as the table has entries. If not,
// scaling the entries as they are read costs less than scaling them all.
FUNCTION int lasts(const Schedule schedule, int sweep, int replica, i64 proposals_in_a_sweep) {
    const int last = sweep + (int)(TABLE_SIZE / proposals_in_a_sweep);
    return last < schedule.sweeps && TEMPERATURE(schedule.steps, last, replica) ==
                                         TEMPERATURE(schedule.steps, sweep, replica);
}

// Bit k is set where lane k is.
FUNCTION u32 lane_bits(Fields set) {
#if LANES == 32 && defined(__AVX2__)
    typedef char Bytes __attribute__((vector_size(32)));
    return __builtin_ia32_pmovmskb256((Bytes)CONVERT(set, Masks));
#else
    u32 bits = 0;
    for (int lane = 0; lane < LANES; lane++) bits |= LANE(set, lane) & (1u << lane);
    return bits;
#endif
}
