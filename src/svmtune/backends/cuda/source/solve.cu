// A block carries one solve towards its C, in rounds, and stops between two of them when its share
// of work is spent. Every branch around a barrier depends only on values that all threads share.
// The host defines MAX_GROWTH, WAYPOINT_TOL and BOUNDED_SHARE, as the CPU's solver has them.

#define STEP_OVERHEAD 4000  // Work is counted in entries read. A step's barriers are worth this.

// `top` is the highest negative gradient of a variable that can rise, and `bottom` the lowest of
// one that can fall. The KKT violation is their difference.
struct Kkt {
    double top, bottom, n_free, intercept;
};

__device__ Kkt check_kkt(const Solve& s, double C) {
    double top = -INF, bottom = INF, n_free = 0, sum = 0;
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        const double alpha = s.alpha[place(s, row)], residual = s.residual[place(s, row)];
        const double rising = residual + rise_of(s, row, alpha, C);
        const double falling = residual + fall_of(s, row, alpha, C);
        top = greater(top, rising);
        bottom = lesser(bottom, falling);
        if (alpha != 0 && rising > -INF && falling < INF) n_free += 1, sum += rising;
    }
    top = largest(top);
    bottom = -largest(-bottom);
    n_free = total(n_free);
    sum = total(sum);
    // A side is empty when a class has no rows to train on; the other class then wins.
    const double middle = (top > -INF ? top : 0) / 2 + (bottom < INF ? bottom : 0) / 2;
    return {top, bottom, n_free, n_free > 0 ? sum / n_free : middle};
}

// About the most that the matrix's rounding errors add to a margin.
__device__ double noise_of(const Solve& s) {
    double squares = 0;
    FOR_MINE(k, size_of(s))
        squares += whole_power(s.alpha[place(s, row_of(s, k))] * s.entry_error, 2);
    return sqrt(total(squares));
}

// Makes the solution at C = `old` a start for the next C on the way to the goal, and returns that.
__device__ double move_on(const Solve& s, double old, bool may_pause) {
    double supports = 0, bounded = 0, least = 0;
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        const double alpha = s.alpha[place(s, row)];
        if (alpha == 0) continue;
        supports += 1;
        bounded += alpha <= lower(s, row, old) || alpha >= upper(s, row, old);
        least = fmax(least, fabs(alpha) / s.weights[row]);
    }
    supports = total(supports);
    bounded = total(bounded);
    least = largest(least);
    double next = s.goal;
    if (next < old) {
        if (bounded == 0) old = least;  // The smallest C whose box holds alpha.
        if (next > old) return next;
    } else {
        if (next == old || bounded == 0 || !may_pause) return next;
        if (next > 1.5 * MAX_GROWTH * old) next = MAX_GROWTH * old;
        if (bounded <= BOUNDED_SHARE * supports) return next;
    }
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        double &alpha = s.alpha[place(s, row)], &residual = s.residual[place(s, row)];
        const double lo = lower(s, row, next), hi = upper(s, row, next), ratio = next / old;
        if (alpha >= upper(s, row, old)) alpha = hi;
        else alpha = alpha <= lower(s, row, old) ? lo : fmin(fmax(alpha * ratio, lo), hi);
        residual = target(s, row) - (target(s, row) - residual) * ratio;
    }
    __syncthreads();
    return next;
}

// Returns the first C to solve at. A cold start sets alpha and the residual.
__device__ double start(const Solve& s) {
    if (s.C > 0) return move_on(s, s.C, true);
    FOR_MINE(k, size_of(s)) {
        const i64 row = row_of(s, k);
        s.alpha[place(s, row)] = 0;
        s.residual[place(s, row)] = target(s, row);
    }
    __syncthreads();
    double C = s.goal;
    while (C > s.easy_C) C /= MAX_GROWTH;
    return C;
}

__device__ i64 round_limit(i64 size, i64 count, i64 n_free, i64 most) {
    // Rounds on most of the variables are short, in the hope that fewer will be active after them.
    i64 limit = count > 0.4 * size ? greater(2 * n_free, size / 8 + 10) : 10 * count;
    limit = lesser(limit, most / (2 * count + STEP_OVERHEAD) + 1);
    // Each variable that moves costs a whole row in `commit`.
    return count * size > most ? lesser(limit, most / (2 * size) + 1) : limit;
}

template <class Real>
__device__ void advance(Solve& s, const Active<Real> active, i64 work, i64 round_work) {
    const i64 size = size_of(s);
    double C = s.stage == NEW ? start(s) : s.C, violation = INF, intercept = 0, noise = 0;
    i64 steps = s.steps, reads = s.reads, stage = UNDER_WAY;
    while (stage != DONE && work > 0) {
        const Kkt now = check_kkt(s, C);
        const double tol = C == s.goal ? s.tol : fmax(s.tol, WAYPOINT_TOL);
        violation = now.top - now.bottom;
        intercept = now.intercept;
        work -= 8 * (size + STEP_OVERHEAD);
        if (violation >= tol && steps < s.max_steps) {
            const double middle = (now.top + now.bottom) / 2;
            const int count = activate(s, active, C, middle, violation / 4);
            const i64 most = round_limit(size, count, now.n_free, round_work);
            const i64 limit = lesser(most, s.max_steps - steps);
            const i64 taken = smo_steps<Real>(s, active, count, C, middle, 0.9 * tol, limit);
            const i64 read = 2 * taken * count + commit(s, active, count) * size;
            steps += taken;
            reads += read;
            work -= read + taken * STEP_OVERHEAD;
            if (taken > 0) continue;
        }
        noise = noise_of(s);
        if (C == s.goal || !(noise <= s.max_noise)) stage = DONE;
        else C = move_on(s, C, steps < s.max_steps);
    }
    __syncthreads();  // All have read what the first thread now changes.
    if (threadIdx.x == 0) {
        s.C = C;
        s.stage = stage;
        s.steps = steps;
        s.reads = reads;
        s.violation = C == s.goal ? violation : INF;
        s.intercept = intercept;
        s.noise = noise;
    }
}

// A block for each solve. No class pair has more rows than `size`.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
advance_solves(Solve* solves, double* scratch, i64 size, i64 work, i64 round_work) {
    Solve& s = solves[blockIdx.x];
    double* own = scratch + (i64)blockIdx.x * SCRATCH_COLUMNS * size;
    if (s.matrix.is_float64) advance(s, Active<double>(own, size), work, round_work);
    else advance(s, Active<float>(own, size), work, round_work);
}
