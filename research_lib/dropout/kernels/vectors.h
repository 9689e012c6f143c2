// Sixteen Reals at a time, for CPUs. These vectors are Clang's, on which OpenCL compilers for CPUs
// are built. With any other compiler VECTORS is 0, and the loops for the edges do all the work.

#if defined(__OPENCL_VERSION__) && defined(__clang__)
#define VECTORS 1
#define WIDTH 16
// Callers' own arrays are used in place, and they are aligned only to one value.
typedef Real Reals __attribute__((ext_vector_type(WIDTH), aligned(BYTES)));
typedef Bits Flags __attribute__((ext_vector_type(WIDTH)));
#define LOAD(pointer) (*(GLOBAL const Reals *)(pointer))
#define STORE(pointer, values) (*(GLOBAL Reals *)(pointer) = (values))
#define ZEROS ((Reals)ZERO)

// A core that is busy with arithmetic does not run far enough ahead to keep memory busy by itself.
// A prefetch is only a hint, so it may point past the end of an array.
#define LOOKAHEAD (2048 / BYTES)
#if defined(__x86_64__) || defined(__aarch64__)
#define PREFETCH(pointer) __builtin_prefetch((const void *)(size_t)(pointer))
#else
#define PREFETCH(pointer)
#endif

// An ordinary store first reads the cache line that it is about to fill. A streaming store goes
// around the caches, and saves that read. It needs whole cache lines, and a fence at the end.
#ifdef __x86_64__
typedef Real Lines __attribute__((ext_vector_type(WIDTH), aligned(64)));
#define CAN_STREAM(pointer) ((size_t)(pointer) % 64 == 0)
#define STREAM(pointer, values) __builtin_nontemporal_store((Lines)(values), (GLOBAL Lines *)(pointer))
#define END_STREAM() __builtin_ia32_sfence()
#else
#define CAN_STREAM(pointer) false
#define STREAM STORE
#define END_STREAM()
#endif

#else
#define VECTORS 0
#endif
