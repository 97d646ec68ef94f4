// Kernels whose threads each work out one result, and share nothing.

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

// A thread for each duel of one model and each of `rows`.
extern "C" __global__ void margins(const Solve* duels, i64 n_duels, const i64* rows, i64 n_rows,
                                   double* out) {
    const i64 number = thread_number();
    if (number >= n_duels * n_rows) return;
    const Solve s = duels[number / n_rows];
    const i64 row = rows[number % n_rows];
    double sum = 0;
    if (in_duel(s, row)) {
        sum = target(s, row) - s.residual[place(s, row)];  // The solver has worked it out.
    } else {
        for (int k = 0; k < size_of(s); k++) {
            const double b = s.b[place(s, row_of(s, k))];
            if (b != 0) sum += b * any_entry(s.matrix, row_of(s, k), row);
        }
    }
    out[number] = sum + s.intercept;
}

// A thread for each duel and each of its rows, of which none has more than `size`. Takes off the
// residual what `rows` add to the margin, with `strip` holding their float64 kernel values.
extern "C" __global__ void subtract_strip(const Solve* duels, i64 n_duels, i64 size,
                                          const Matrix* strip, const i64* rows, i64 n_rows,
                                          i64 is_first) {
    const i64 number = thread_number();
    if (number >= n_duels * size) return;
    const Solve s = duels[number / size];
    if (number % size >= size_of(s)) return;
    const i64 column = row_of(s, number % size);
    double sum = 0;
    for (i64 a = 0; a < n_rows; a++)
        if (in_duel(s, rows[a])) sum += s.b[place(s, rows[a])] * entry<double>(*strip, a, column);
    double& residual = s.residual[place(s, column)];
    residual = (is_first ? target(s, column) : residual) - sum;
}
