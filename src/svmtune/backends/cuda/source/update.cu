// The second half of a round, in which the whole GPU brings the float64 residuals up to date.
// The host defines UPDATE_COLUMNS, the columns that a thread takes.

#define UPDATE_ROWS 8    // A thread has the loads of so many float32 rows under way.
#define UPDATE_BLOCKS 4  // For each multiprocessor, which limits their registers.

struct alignas(16) Change {
    const void* row;  // Of the stored matrix.
    double by;
};

// What one block of `take_steps` has done to alpha. The host leaves CHANGES_BYTES for it.
struct Changes {
    i64 count;
    Change list[MAX_WORKING];
};
static_assert(sizeof(Changes) == CHANGES_BYTES);

template <class Real>
__device__ inline void update(const Solve& s, const Change* list, int count, int first) {
    const Matrix matrix = s.matrix;
    const int size = size_of(s), n_rows = UPDATE_ROWS * sizeof(float) / sizeof(Real);
    unsigned columns[UPDATE_COLUMNS];
    double sums[UPDATE_COLUMNS] = {};
#pragma unroll
    for (int c = 0; c < UPDATE_COLUMNS; c++)
        columns[c] = row_of(s, lesser<int>(first + c * blockDim.x, size - 1));
    for (int m = 0; m < count; m += n_rows) {
        Real values[n_rows * UPDATE_COLUMNS];
#pragma unroll
        for (int e = 0; e < n_rows * UPDATE_COLUMNS; e++) {
            const Real* row = (const Real*)list[m + e / UPDATE_COLUMNS].row;
            values[e] = __ldg(row + columns[e % UPDATE_COLUMNS]);
        }
        transform(matrix, values);
#pragma unroll
        for (int e = 0; e < n_rows * UPDATE_COLUMNS; e++) {
            double& sum = sums[e % UPDATE_COLUMNS];
            sum = fma(list[m + e / UPDATE_COLUMNS].by, (double)values[e], sum);
        }
    }
#pragma unroll
    for (int c = 0; c < UPDATE_COLUMNS; c++)
        if (const int k = first + c * blockDim.x; k < size) s.residual[place_of(s, k)] -= sums[c];
}

// A block for each run of columns and each solve. Neighbouring blocks have the same columns of
// other solves, which move many of the same rows and so find them in the L2 cache.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, UPDATE_BLOCKS)
update_residuals(Solve* const* solves, i64 n_solves, const Changes* all_changes) {
    __shared__ Change list[MAX_WORKING];
    const int number = blockIdx.x % n_solves;
    const int first = blockIdx.x / n_solves * UPDATE_COLUMNS * blockDim.x;
    const Changes& changes = all_changes[number];
    const int count = changes.count;
    if (count == 0 || first >= size_of(*solves[number])) return;
    const Solve& s = *solves[number];
    FOR_MINE(m, (count + UPDATE_ROWS - 1) / UPDATE_ROWS * UPDATE_ROWS)
        list[m] = m < count ? changes.list[m] : Change{changes.list[0].row, 0};
    __syncthreads();
    if (s.matrix.is_float64) update<double>(s, list, count, first + threadIdx.x);
    else update<float>(s, list, count, first + threadIdx.x);
}
