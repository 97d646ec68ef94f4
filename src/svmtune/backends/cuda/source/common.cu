// What every kernel uses. NVRTC has no standard headers, so nothing is included.
//
// The two structs are what the host tells the device. Its record types are read from them, so each
// field has a line to itself and takes eight bytes.

typedef long long i64;

enum Transform { AS_STORED, EXP, EXP_LESS_ONE, POWER, TANH };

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
    i64 first_line;  // The line of `alpha` and `residual` that the class keeps for this pair.
    i64 second_start;
    i64 second_size;
    i64 second_line;
    const double* weights;  // Zero for the rows held out.
    const double* targets;  // With `lower_bound`, as the formulation has them.
    double lower_bound;
    double* alpha;
    double* residual;
    i64 start_offset;      // From these two to the solution that a warm start copies.
    unsigned char* ranks;  // Scratch, a byte for each variable.
    Solve* next;           // The same pair and fold at the next setting, or null.
    double goal;  // The C that is wanted.
    double epsilon;
    i64 is_squared;  // The loss.
    double tol;
    double easy_C;  // A C that is cheap to solve from nothing.
    double flat;    // The least curvature that a step divides by.
    double entry_error;
    double max_noise;
    i64 max_steps;
    // The solver writes the rest.
    double C;  // The C whose box holds alpha. The host gives that of a warm start, or 0.
    i64 is_started;
    i64 steps;
    double first_violation;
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

template <class Real> __device__ inline const Real* stored_row(const Matrix& m, i64 row) {
    return (const Real*)m.values + row * m.width;
}

// Turns stored values into the kernel's, several for one branch.
template <class Real, int COUNT>
__device__ inline void transform(const Matrix& m, Real (&values)[COUNT]) {
    const Real gamma = m.gamma, coef0 = m.coef0;
    auto apply = [&](auto function) {
#pragma unroll
        for (int e = 0; e < COUNT; e++) values[e] = function(gamma * values[e]);
    };
    if (m.transform == EXP) apply([](Real x) { return exp(-x); });
    else if (m.transform == EXP_LESS_ONE) apply([](Real x) { return expm1(-x); });
    else if (m.transform == TANH) apply([&](Real x) { return tanh(x + coef0); });
    else if (m.transform == POWER) apply([&](Real x) { return whole_power(x + coef0, m.degree); });
}

template <class Real> __device__ inline Real entry(const Matrix& m, i64 row, i64 column) {
    Real value[] = {stored_row<Real>(m, row)[column]};
    transform(m, value);
    return value[0];
}

__device__ inline double any_entry(const Matrix& m, i64 row, i64 column) {
    return m.is_float64 ? entry<double>(m, row, column) : entry<float>(m, row, column);
}
