// Real is float or double, as BYTES says. Its arithmetic gives the bits that NumPy gives:
// nothing is fused, and subnormal numbers are kept.

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#if BYTES == 8
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#endif

#if BYTES == 8
typedef double Real;
typedef i64 Bits;
#else
typedef float Real;
typedef i32 Bits;
#endif

#ifdef __OPENCL_VERSION__
FUNCTION Real times(Real a, Real b) { return a * b; }
FUNCTION Real plus(Real a, Real b) { return a + b; }
FUNCTION bool at_most_zero(Real a) { return a <= 0; }
#elif BYTES == 8
FUNCTION Real times(Real a, Real b) { return __dmul_rn(a, b); }
FUNCTION Real plus(Real a, Real b) { return __dadd_rn(a, b); }
FUNCTION bool at_most_zero(Real a) { return a <= 0; }
#else
// CuPy tells the compiler to flush subnormal floats to zero. That does not reach assembly.
FUNCTION Real times(Real a, Real b) {
    asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
FUNCTION Real plus(Real a, Real b) {
    asm("add.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
    return a;
}
FUNCTION bool at_most_zero(Real a) {
    u32 result;
    asm("set.le.u32.f32 %0, %1, 0f00000000;" : "=r"(result) : "f"(a));
    return result;
}
#endif

#define ZERO ((Real)0)

// Clears bits. A CPU would turn `kept ? value : 0` into a branch, and no branch is harder to guess.
FUNCTION Real or_zero(Real value, bool kept) {
    union {
        Real real;
        Bits bits;
    } both = {value};
    both.bits &= -(Bits)kept;
    return both.real;
}
