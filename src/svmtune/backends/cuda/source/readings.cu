// What the host asks of a stored matrix.

// A thread for each column of a square matrix. NaN wins.
extern "C" __global__ void column_extremes(const Matrix* matrix, double* lows, double* highs) {
    const Matrix m = *matrix;
    const i64 column = thread_number();
    if (column >= m.width) return;
    double low = INF, high = -INF;
    for (i64 row = 0; row < m.width; row++) {
        const double value = any_entry(m, row, column);
        low = lesser(low, value);
        high = greater(high, value);
    }
    lows[column] = low;
    highs[column] = high;
}

// A block for each class, each line of `coefs` and each of `rows`, in that order: the product of
// that line with that row of the matrix, over the class's columns.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
products(const Matrix* matrix, const i64* rows, i64 n_rows, const i64* starts, const double* coefs,
         i64 n_lines, double* out) {
    const Matrix m = *matrix;
    const i64 row = rows[blockIdx.x % n_rows], own = blockIdx.x / n_rows / n_lines;
    const double* line = coefs + blockIdx.x / n_rows % n_lines * m.width;
    double sum = 0;
    for (i64 column = starts[own] + threadIdx.x; column < starts[own + 1]; column += blockDim.x)
        if (line[column] != 0) sum += line[column] * any_entry(m, row, column);
    sum = total(sum);
    if (threadIdx.x == 0) out[blockIdx.x] = sum;
}
