// The variables of a class pair. A thread takes SLOTS of them at a time, which the host defines.
// It also defines UNBOUNDED, FLOAT32_RIDGE and RUNAWAY, as the CPU's solver has them.

#define EACH_SLOT _Pragma("unroll") for (int slot = 0; slot < SLOTS; slot++)

__device__ inline int size_of(const Solve& s) { return s.first_size + s.second_size; }

__device__ inline int row_of(const Solve& s, int k) {
    return k < (int)s.first_size ? s.first_start + k : s.second_start + (k - s.first_size);
}

// Where a variable is in `alpha` and `residual`. No other pair has that place.
__device__ inline i64 place_of(const Solve& s, int k) {
    return (k < (int)s.first_size ? s.first_line : s.second_line) * s.matrix.width + row_of(s, k);
}

// Zero for a held-out row, so that not even the rounding of its margin knows its label.
__device__ inline double target_of(const Solve& s, int k) {
    const int row = row_of(s, k);
    return s.weights[row] == 0 ? 0 : k < s.first_size ? s.targets[row] : -s.targets[row];
}

struct Box {
    double lo, hi;
};

// `width` is C times the row's weight.
__device__ inline Box box_of(const Solve& s, int k, double width) {
    if (s.is_squared && width > 0) width = UNBOUNDED;
    if (k < (int)s.first_size) return {s.lower_bound * width, width};
    return {-width, (0 - s.lower_bound) * width};
}

// What a squared loss adds to the diagonal. The stored residual is without it.
__device__ inline double ridge_of(const Solve& s, double width) {
    return s.is_squared && width > 0 ? fmin(0.5 / width, UNBOUNDED) : 0;
}

// Added to the residual, these give the negative gradient as alpha rises or falls. An infinity
// masks a variable that cannot move that way.
__device__ inline double rise_of(double alpha, Box box, double epsilon) {
    return alpha >= box.hi ? -INF : alpha < 0 ? epsilon : -epsilon;
}

__device__ inline double fall_of(double alpha, Box box, double epsilon) {
    return alpha <= box.lo ? INF : alpha > 0 ? -epsilon : epsilon;
}

struct Variable {
    double alpha, residual, weight;
    int rank;  // See selection.cu.
};

// Calls `visit(k, variable)` for this thread's share. Several loads are under way at once.
template <class Visit> __device__ inline void for_my_variables(const Solve& s, Visit visit) {
    const int size = size_of(s);
    for (int first = threadIdx.x; first < size; first += SLOTS * blockDim.x) {
        Variable loaded[SLOTS];
        EACH_SLOT {
            const int wanted = first + slot * blockDim.x, k = wanted < size ? wanted : first;
            const i64 at = place_of(s, k);
            loaded[slot] = {s.alpha[at], s.residual[at], s.weights[row_of(s, k)], s.ranks[k]};
        }
        EACH_SLOT {
            const int k = first + slot * blockDim.x;
            if (k < size) visit(k, loaded[slot]);
        }
    }
}
