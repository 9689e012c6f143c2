// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011): 128 random bits for each counter and key.

typedef struct {
    u32 x, y, z, w;
} Words;

FUNCTION Words philox(u32 c0, u32 c1, u32 c2, u32 c3, u64 key) {
    u32 key_low = (u32)key, key_high = (u32)(key >> 32);
    for (int round = 0; round < 10; round++) {
        const u64 first = (u64)0xD2511F53u * c0, second = (u64)0xCD9E8D57u * c2;
        c0 = (u32)(second >> 32) ^ c1 ^ key_low;
        c1 = (u32)second;
        c2 = (u32)(first >> 32) ^ c3 ^ key_high;
        c3 = (u32)first;
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    const Words words = {c0, c1, c2, c3};
    return words;
}
