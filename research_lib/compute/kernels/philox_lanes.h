// Philox4x32-10 for many counters at once, in OpenCL's vector types. It gives what philox.h does.
//
// Each 32-bit word sits in a 64-bit lane, because CPUs multiply the low halves of such lanes in one
// instruction. What piles up in the high halves is never read. A round must wait for the one
// before, so CHAINS vectors of eight counters take turns.

FUNCTION ulong8 join_low_halves(ulong8 first, ulong8 second) {
    uint16 words = as_uint16(first);
    words.odd = as_uint16(second).even;
    return as_ulong8(words);
}

// The counters are (first + k, third, fourth) for k below 8 * CHAINS, with the first two words as
// one number. `out` gets their 128-bit results, in that order.
FUNCTION void philox_lanes(u64 first, u32 third, u32 fourth, u64 key, ulong4 *out) {
    ulong8 c0[CHAINS], c1[CHAINS], c2[CHAINS], c3[CHAINS];
#pragma unroll
    for (int k = 0; k < CHAINS; k++) {
        c0[k] = first + 8 * k + (ulong8)(0, 1, 2, 3, 4, 5, 6, 7);
        c1[k] = c0[k] >> 32;
        c2[k] = third;
        c3[k] = fourth;
    }
    u32 key_low = (u32)key, key_high = (u32)(key >> 32);
#pragma unroll
    for (int round = 0; round < 10; round++) {
#pragma unroll
        for (int k = 0; k < CHAINS; k++) {
            const ulong8 one = (c0[k] & 0xFFFFFFFFul) * 0xD2511F53ul;
            const ulong8 other = (c2[k] & 0xFFFFFFFFul) * 0xCD9E8D57ul;
            c0[k] = (other >> 32) ^ c1[k] ^ (u64)key_low;
            c1[k] = other;
            c2[k] = (one >> 32) ^ c3[k] ^ (u64)key_high;
            c3[k] = one;
        }
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
#pragma unroll
    for (int k = 0; k < CHAINS; k++) {
        const ulong8 a = join_low_halves(c0[k], c1[k]), b = join_low_halves(c2[k], c3[k]);
        out[4 * k] = (ulong4)(a.s0, b.s0, a.s1, b.s1);
        out[4 * k + 1] = (ulong4)(a.s2, b.s2, a.s3, b.s3);
        out[4 * k + 2] = (ulong4)(a.s4, b.s4, a.s5, b.s5);
        out[4 * k + 3] = (ulong4)(a.s6, b.s6, a.s7, b.s7);
    }
}
