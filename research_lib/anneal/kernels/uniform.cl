// A block of the random problem, as in tiled/mpi/uniform.py. Each variable has two random words, and a
// pair's coupling is a hash of theirs that does not care which of the two comes first.

FUNCTION u32 mix_bits(u32 bits) {
    bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
    return (bits ^ bits >> 13) * 0xC2B2AE35u;
}

// A work-group for each row.
KERNEL fill(int first_row, int first_column, int width, GLOBAL const u32 *RESTRICT a,
            GLOBAL const u32 *RESTRICT b, GLOBAL i16 *RESTRICT block) {
    const u32 own_a = a[first_row + GROUP_ID], own_b = b[first_row + GROUP_ID];
    a += first_column, b += first_column, block += (i64)GROUP_ID * width;
    for (int j = ITEM_ID; j < width; j += GROUP_SIZE) {
        const int value = (int)mix_bits(mix_bits(own_a + a[j]) + (own_b ^ b[j])) >> 16;
        block[j] = value == -32768 ? 0 : value;
    }
}
