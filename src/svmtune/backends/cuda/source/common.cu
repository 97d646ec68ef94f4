// What every kernel uses. NVRTC has no standard headers, so nothing is included.

#define INF __longlong_as_double(0x7ff0000000000000LL)

__device__ inline i64 thread_number() { return (i64)blockIdx.x * blockDim.x + threadIdx.x; }

template <class T> __device__ inline T lesser(T a, T b) { return a < b || a != a ? a : b; }
template <class T> __device__ inline T greater(T a, T b) { return a > b || a != a ? a : b; }

template <class Real> __device__ inline Real whole_power(Real base, i64 times) {
    Real result = 1;
    for (; times > 0; times /= 2, base *= base)
        if (times % 2) result *= base;
    return result;
}

template <class Real> __device__ inline Real entry(const Matrix& m, i64 row, i64 column) {
    const Real stored = ((const Real*)m.values)[row * m.width + column];
    if (m.transform == AS_STORED) return stored;
    const Real scaled = (Real)m.gamma * stored;
    if (m.transform == EXP) return exp(-scaled);
    if (m.transform == EXP_LESS_ONE) return expm1(-scaled);
    const Real base = scaled + (Real)m.coef0;
    return m.transform == TANH ? tanh(base) : whole_power(base, m.degree);
}

__device__ inline double any_entry(const Matrix& m, i64 row, i64 column) {
    return m.is_float64 ? entry<double>(m, row, column) : entry<float>(m, row, column);
}
