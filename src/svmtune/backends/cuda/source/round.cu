// One round: pack the variables that violate optimality or nearly do, take second-order pair steps
// on them in the matrix's precision, and bring the float64 residual up to date.

#define SCRATCH_COLUMNS 8

template <class Real> struct Active {
    int *rows, *moved_rows;
    double *b, *changes;
    Real *residual, *rise, *fall, *diagonal, *row_i;

    // `scratch` has SCRATCH_COLUMNS times `size` doubles.
    __device__ Active(double* scratch, i64 size)
        : rows((int*)scratch), moved_rows((int*)scratch + size), b(scratch + size),
          changes(scratch + 2 * size), residual((Real*)(scratch + 3 * size)), rise(residual + size),
          fall(rise + size), diagonal(fall + size), row_i(diagonal + size) {}
};

// Only differences of pulls matter. Float32 has the most digits for them if the residual is counted
// from where it would be at an optimum: `middle`, moved by epsilon towards it.
__device__ inline double lean(const Solve& s, int row, double middle) {
    return s.residual[place(s, row)] > middle ? s.epsilon : -s.epsilon;
}

template <class Real>
__device__ inline void set_value(const Solve& s, const Active<Real>& active, int a, double b,
                                 double penalty, double middle) {
    const int row = active.rows[a];
    active.b[a] = b;
    active.rise[a] = rise_of(s, row, b, penalty) + lean(s, row, middle);
    active.fall[a] = fall_of(s, row, b, penalty) + lean(s, row, middle);
}

// Packs those on the wrong side of `middle`, or within `reach` of it, and says how many they are.
template <class Real>
__device__ int activate(const Solve& s, const Active<Real>& active, double penalty, double middle,
                        double reach) {
    auto is_near = [&](int k) {
        const int row = row_of(s, k);
        const double b = s.b[place(s, row)], residual = s.residual[place(s, row)];
        return residual + rise_of(s, row, b, penalty) >= middle - reach ||
               residual + fall_of(s, row, b, penalty) <= middle + reach;
    };
    auto put = [&](int k, int a) { active.rows[a] = row_of(s, k); };
    const int count = pack(size_of(s), is_near, put);
    FOR_MINE(a, count) {
        const int row = active.rows[a];
        set_value(s, active, a, s.b[place(s, row)], penalty, middle);
        active.residual[a] = s.residual[place(s, row)] - middle - lean(s, row, middle);
        active.diagonal[a] = entry<Real>(s.matrix, row, row);
    }
    __syncthreads();
    return count;
}

// Until no pair violates by over `tol`. Returns the steps taken. A thread writes only the variables
// that FOR_MINE gives it.
template <class Real>
__device__ i64 pair_steps(const Solve& s, const Active<Real>& active, int count, double penalty,
                          double middle, Real tol, i64 limit) {
    const Matrix matrix = s.matrix;
    const Real flat = s.flat;
    Choice<Real> first = {(Real)-INF, -1};
    FOR_MINE(a, count) {
        const Real pull = active.residual[a] + active.rise[a];
        if (pull >= first.score) first = {pull, a};
    }
    for (i64 taken = 0; taken < limit; taken++) {
        const int i = best(first);
        if (i < 0) return taken;
        const int row_i = active.rows[i];
        const Real top = active.residual[i] + active.rise[i], own = active.diagonal[i];
        Choice<Real> second = {-1, -1};
        FOR_MINE(a, count) {
            const Real value = active.row_i[a] = entry<Real>(matrix, row_i, active.rows[a]);
            const Real gap = top - (active.residual[a] + active.fall[a]);
            if (gap > tol) {
                const Real gain = gap * gap / greater(own + active.diagonal[a] - 2 * value, flat);
                if (gain >= second.score) second = {gain, a};
            }
        }
        const int j = best(second);
        if (j < 0) return taken;

        // A step ends at zero, where epsilon changes its sign.
        const int row_j = active.rows[j];
        const double b_i = active.b[i], ceiling = b_i < 0 ? 0 : upper(s, row_i, penalty);
        const double b_j = active.b[j], ground = b_j > 0 ? 0 : lower(s, row_j, penalty);
        const double curvature = (double)own + active.diagonal[j] - 2.0 * active.row_i[j];
        const double gap = top - (active.residual[j] + active.fall[j]);
        const double room = fmin(ceiling - b_i, b_j - ground);
        const double step = fmin(gap / fmax(curvature, s.flat), room);
        // Where only rounding parts their rooms, both reach their bounds. One that was left a hair
        // short would count as free, and would set the intercept.
        const double reach = step < room ? step : step + 1e-12 * (fabs(b_i) + fabs(b_j));
        const double new_i = reach >= ceiling - b_i ? ceiling : fmin(b_i + step, ceiling);
        const double new_j = reach >= b_j - ground ? ground : fmax(b_j - step, ground);
        __syncthreads();  // All have read what the owners of i and j now change.

        first = {(Real)-INF, -1};
        FOR_MINE(a, count) {
            const int row = active.rows[a];
            if (a == i || a == j) set_value(s, active, a, a == i ? new_i : new_j, penalty, middle);
            active.residual[a] -= (Real)step * (active.row_i[a] - entry<Real>(matrix, row_j, row));
            const Real pull = active.residual[a] + active.rise[a];
            if (pull >= first.score) first = {pull, a};
        }
    }
    __syncthreads();
    return limit;
}

// Moves b to the active set's values. Returns how many changed.
template <class Real> __device__ int commit(const Solve& s, const Active<Real>& active, int count) {
    const Matrix matrix = s.matrix;
    auto has_moved = [&](int a) { return active.b[a] != s.b[place(s, active.rows[a])]; };
    const int moved = pack(count, has_moved, [&](int a, int m) {
        double& b = s.b[place(s, active.rows[a])];
        active.moved_rows[m] = active.rows[a];
        active.changes[m] = active.b[a] - b;
        b = active.b[a];
    });
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        double sum = 0;
#pragma unroll 4
        for (int m = 0; m < moved; m++)
            sum += active.changes[m] * entry<Real>(matrix, active.moved_rows[m], row);
        s.residual[place(s, row)] -= sum;
    }
    __syncthreads();
    return moved;
}
