// The rows of a class pair, and their boxes and targets.

__device__ inline int size_of(const Solve& s) { return s.first_size + s.second_size; }

__device__ inline int row_of(const Solve& s, int k) {
    return k < s.first_size ? s.first_start + k : s.second_start + (k - s.first_size);
}

__device__ inline bool in_first(const Solve& s, i64 row) {
    return s.first_start <= row && row < s.first_start + s.first_size;
}

// Where a row's values are in `alpha` and `residual`. No other pair has that place.
__device__ inline i64 place(const Solve& s, i64 row) {
    return (in_first(s, row) ? s.first_slot : s.second_slot) * s.matrix.width + row;
}

__device__ inline double upper(const Solve& s, i64 row, double C) {
    return (in_first(s, row) ? 1 : 0 - s.lower_bound) * (C * s.weights[row]);
}

__device__ inline double lower(const Solve& s, i64 row, double C) {
    return (in_first(s, row) ? s.lower_bound : -1) * (C * s.weights[row]);
}

// Zero for a held-out row, so that not even the rounding of its margin knows its label.
__device__ inline double target(const Solve& s, i64 row) {
    if (s.weights[row] == 0) return 0;
    return in_first(s, row) ? s.targets[row] : -s.targets[row];
}

// Added to the residual, these give the negative gradient as alpha rises or falls. An infinity
// masks a variable that cannot move that way.
__device__ inline double rise_of(const Solve& s, i64 row, double alpha, double C) {
    return alpha >= upper(s, row, C) ? -INF : alpha < 0 ? s.epsilon : -s.epsilon;
}

__device__ inline double fall_of(const Solve& s, i64 row, double alpha, double C) {
    return alpha <= lower(s, row, C) ? INF : alpha > 0 ? -s.epsilon : s.epsilon;
}
