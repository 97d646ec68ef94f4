// What every kernel uses. NVRTC has no standard headers, so nothing is included.
//
// The two structs are what the host tells the device. Its record types are read from them, so each
// field has a line to itself and takes eight bytes.

typedef long long i64;

enum Transform { AS_STORED, EXP, EXP_LESS_ONE, POWER, TANH };
enum Stage { NEW, UNDER_WAY, DONE };

// Stored values, `width` to a row, and what turns them into a kernel's as they are read.
struct Matrix {
    const void* values;
    i64 width;
    i64 is_float64;
    i64 transform;
    i64 degree;
    double gamma;
    double coef0;
};

// One class pair of one fold at one setting. In regression the second class has no rows.
struct Solve {
    Matrix matrix;
    i64 first_start;
    i64 first_size;
    i64 first_slot;  // The row of `alpha` and `residual` that the class keeps for this pair.
    i64 second_start;
    i64 second_size;
    i64 second_slot;
    const double* weights;  // Zero for the rows held out.
    const double* targets;  // With `lower_bound`, as the formulation has them.
    double lower_bound;
    double* alpha;
    double* residual;
    double goal;  // The C that is wanted.
    double epsilon;
    double tol;
    double easy_C;  // A C that is cheap to solve from nothing.
    double flat;    // The least curvature that a step divides by.
    double entry_error;
    double max_noise;
    i64 max_steps;
    // The solver writes the rest.
    double C;  // The C whose box holds alpha. The host gives that of a warm start, or 0.
    i64 stage;
    i64 steps;
    i64 reads;  // Of the matrix's entries.
    double violation;  // Of the KKT conditions.
    double intercept;
    double noise;
};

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
