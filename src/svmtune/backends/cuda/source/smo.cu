// One round: pack the variables that violate the KKT conditions or nearly do, take second-order
// SMO steps on them in the matrix's precision, and bring the float64 residual up to date.

#define SCRATCH_COLUMNS 8

template <class Real> struct Active {
    int *rows, *moved_rows;
    double *alpha, *changes;
    Real *residual, *rise, *fall, *diagonal, *row_i;

    // `scratch` has SCRATCH_COLUMNS times `size` doubles.
    __device__ Active(double* scratch, i64 size)
        : rows((int*)scratch), moved_rows((int*)scratch + size), alpha(scratch + size),
          changes(scratch + 2 * size), residual((Real*)(scratch + 3 * size)), rise(residual + size),
          fall(rise + size), diagonal(fall + size), row_i(diagonal + size) {}
};

// Only differences of gradients matter. Float32 has the most digits for them if the residual is
// counted from where it would be at an optimum: `middle`, moved by epsilon towards it.
__device__ inline double lean(const Solve& s, int row, double middle) {
    return s.residual[place(s, row)] > middle ? s.epsilon : -s.epsilon;
}

template <class Real>
__device__ inline void set_value(const Solve& s, const Active<Real>& active, int a, double alpha,
                                 double C, double middle) {
    const int row = active.rows[a];
    active.alpha[a] = alpha;
    active.rise[a] = rise_of(s, row, alpha, C) + lean(s, row, middle);
    active.fall[a] = fall_of(s, row, alpha, C) + lean(s, row, middle);
}

// Packs those on the wrong side of `middle`, or within `reach` of it, and says how many they are.
template <class Real>
__device__ int activate(const Solve& s, const Active<Real>& active, double C, double middle,
                        double reach) {
    auto is_near = [&](int k) {
        const int row = row_of(s, k);
        const double alpha = s.alpha[place(s, row)], residual = s.residual[place(s, row)];
        return residual + rise_of(s, row, alpha, C) >= middle - reach ||
               residual + fall_of(s, row, alpha, C) <= middle + reach;
    };
    auto put = [&](int k, int a) { active.rows[a] = row_of(s, k); };
    const int count = pack(size_of(s), is_near, put);
    FOR_MINE(a, count) {
        const int row = active.rows[a];
        set_value(s, active, a, s.alpha[place(s, row)], C, middle);
        active.residual[a] = s.residual[place(s, row)] - middle - lean(s, row, middle);
        active.diagonal[a] = entry<Real>(s.matrix, row, row);
    }
    __syncthreads();
    return count;
}

// Until no pair violates by over `tol`. Returns the steps taken. A thread writes only the variables
// that FOR_MINE gives it.
template <class Real>
__device__ i64 smo_steps(const Solve& s, const Active<Real>& active, int count, double C,
                         double middle, Real tol, i64 limit) {
    const Matrix matrix = s.matrix;
    const Real flat = s.flat;
    Choice<Real> first = {(Real)-INF, -1};
    FOR_MINE(a, count) {
        const Real slope = active.residual[a] + active.rise[a];
        if (slope >= first.score) first = {slope, a};
    }
    for (i64 taken = 0; taken < limit; taken++) {
        const int i = best(first);
        if (i < 0) return taken;
        const int row_i = active.rows[i];
        const Real top = active.residual[i] + active.rise[i], own = active.diagonal[i];
        Choice<Real> second = {-1, -1};
        FOR_MINE(a, count) {
            const Real value = active.row_i[a] = entry<Real>(matrix, row_i, active.rows[a]);
            const Real violation = top - (active.residual[a] + active.fall[a]);
            if (violation > tol) {
                const Real curvature = greater(own + active.diagonal[a] - 2 * value, flat);
                const Real gain = violation * violation / curvature;
                if (gain >= second.score) second = {gain, a};
            }
        }
        const int j = best(second);
        if (j < 0) return taken;

        // A step ends at zero, where epsilon changes its sign.
        const int row_j = active.rows[j];
        const double alpha_i = active.alpha[i], ceiling = alpha_i < 0 ? 0 : upper(s, row_i, C);
        const double alpha_j = active.alpha[j], bottom = alpha_j > 0 ? 0 : lower(s, row_j, C);
        const double curvature = (double)own + active.diagonal[j] - 2.0 * active.row_i[j];
        const double violation = top - (active.residual[j] + active.fall[j]);
        const double longest = fmin(ceiling - alpha_i, alpha_j - bottom);
        const double step = fmin(violation / fmax(curvature, s.flat), longest);
        // Where only rounding parts their limits, both reach their bounds. One that was left a
        // hair short would count as free, and would set the intercept.
        const double reach = step + (step < longest ? 0 : 1e-12 * (fabs(alpha_i) + fabs(alpha_j)));
        const double new_i = reach >= ceiling - alpha_i ? ceiling : fmin(alpha_i + step, ceiling);
        const double new_j = reach >= alpha_j - bottom ? bottom : fmax(alpha_j - step, bottom);
        __syncthreads();  // All have read what the owners of i and j now change.

        first = {(Real)-INF, -1};
        FOR_MINE(a, count) {
            const int row = active.rows[a];
            if (a == i || a == j) set_value(s, active, a, a == i ? new_i : new_j, C, middle);
            active.residual[a] -= (Real)step * (active.row_i[a] - entry<Real>(matrix, row_j, row));
            const Real slope = active.residual[a] + active.rise[a];
            if (slope >= first.score) first = {slope, a};
        }
    }
    __syncthreads();
    return limit;
}

// Moves alpha to the active set's values. Returns how many changed.
template <class Real> __device__ int commit(const Solve& s, const Active<Real>& active, int count) {
    const Matrix matrix = s.matrix;
    auto has_moved = [&](int a) { return active.alpha[a] != s.alpha[place(s, active.rows[a])]; };
    const int moved = pack(count, has_moved, [&](int a, int m) {
        double& alpha = s.alpha[place(s, active.rows[a])];
        active.moved_rows[m] = active.rows[a];
        active.changes[m] = active.alpha[a] - alpha;
        alpha = active.alpha[a];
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
