// A matrix too large for one buffer comes in BLOCKS of them, of BLOCK_ROWS rows each. The first is
// the argument `coupling`, and FOR_LATER_BLOCKS(f) is f(1) f(2) ... for the others.
#ifdef BLOCKS
#define BLOCK_OF(row) ((row) / BLOCK_ROWS)
#define ROW_IN_BLOCK(row) ((row) % BLOCK_ROWS)
#else
#define BLOCKS 1
#define FOR_LATER_BLOCKS(f)
#define BLOCK_OF(row) 0
#define ROW_IN_BLOCK(row) (row)
#endif

// The block that holds row j, for GPUs, where an array of the blocks would not stay in registers.
#define IF_IN_BLOCK(k) BLOCK_OF(j) == k ? coupling##k :
#define BLOCK_OF_J (FOR_LATER_BLOCKS(IF_IN_BLOCK) coupling)
