// The loop of cached_fields, compiled. ROW is the type in which couplings are stored.
OUT_OF_LINE void sweep(int n, GLOBAL const ROW *RESTRICT W, GLOBAL const float *limits,
                       GLOBAL int *RESTRICT field, GLOBAL int *s) {
    for (int i = 0; i < n; i++) {
        const int step = 1 - 2 * s[i];
        if (step * field[i] < limits[i]) {
            s[i] += step;
            for (int j = 0; j < n; j++) field[j] += step * (int)W[(i64)i * n + j];
        }
    }
}

KERNEL anneal(int n, int sweeps, GLOBAL const ROW *W, GLOBAL const float *limits,
              GLOBAL int *field, GLOBAL int *s) {
    for (int k = 0; k < sweeps; k++) sweep(n, W, limits + (i64)k * n, field, s);
}
