// One spelling for what OpenCL C and CUDA C++ spell differently. Every program starts with this.
// GROUP_SIZE, the number of work-items in a group, is fixed when the program is built.

#ifdef __OPENCL_VERSION__

typedef char i8;
typedef long i64;
typedef ulong u64;
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP_SIZE, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
// PoCL 7.1 can step a kernel's loop counter twice when the loop ends in a conditional inner loop.
// Loops in a function that is kept out of line are not touched by the pass that does this.
#define OUT_OF_LINE static __attribute__((noinline))
#define GLOBAL __global
#define SHARED __local
#define SHARED_POINTER __local
#define RESTRICT restrict
#define ITEM_ID ((int)get_local_id(0))
#define GROUP_ID ((int)get_group_id(0))
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define ATOMIC_MIN(pointer, value) atomic_min(pointer, value)
#define LOWEST_BIT(bits) (31 - (int)clz((bits) & -(bits)))

#else

typedef signed char i8;
typedef long long i64;
typedef unsigned long long u64;
#define KERNEL extern "C" __global__ void __launch_bounds__(GROUP_SIZE)
#define FUNCTION static __device__ __forceinline__
#define OUT_OF_LINE static __device__
#define GLOBAL
#define SHARED __shared__
#define SHARED_POINTER
#define RESTRICT __restrict__
#define ITEM_ID ((int)threadIdx.x)
#define GROUP_ID ((int)blockIdx.x)
#define BARRIER() __syncthreads()
#define ATOMIC_MIN(pointer, value) atomicMin(pointer, value)
#define LOWEST_BIT(bits) (__ffs(bits) - 1)

#endif

typedef short i16;
typedef int i32;
typedef unsigned int u32;
#define GLOBAL_ID ((i64)GROUP_ID * GROUP_SIZE + ITEM_ID)
