// Random numbers for kernels in which one work-item runs a whole replica: xoshiro256+, an algorithm
// of Blackman and Vigna. The host seeds its four words, which must not all be 0.

typedef struct {
    u64 a, b, c, d;
} Random;

// Its lowest bits are the weakest, so use the highest.
FUNCTION u64 next_random(Random *r) {
    const u64 result = r->a + r->d, shifted = r->b << 17;
    r->c ^= r->a;
    r->d ^= r->b;
    r->b ^= r->c;
    r->a ^= r->d;
    r->c ^= shifted;
#ifdef __OPENCL_VERSION__
    r->d = rotate(r->d, 45UL);  // Oclgrind cannot run what the compiler makes of two shifts
#else
    r->d = r->d << 45 | r->d >> 19;
#endif
    return result;
}

// From 0 to n - 1.
FUNCTION int below(Random *r, int n) { return (int)((next_random(r) >> 32) * (u64)n >> 32); }

// Above 0 and at most 1, so that its logarithm is finite.
FUNCTION float uniform(Random *r) { return (float)((int)(next_random(r) >> 40) + 1) * 0x1p-24f; }
