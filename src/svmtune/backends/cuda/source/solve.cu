// A block carries one solve towards its C, in rounds, and stops between two of them when its share
// of work is spent. Every branch around a barrier depends only on values that all threads share.

#define MAX_GROWTH 4.0
#define WAYPOINT_TOL 0.05
#define BOUNDED_SHARE 0.15  // With more support vectors at their bound, b grows along with C.
#define STEP_OVERHEAD 4000  // Work is counted in entries read. A step's barriers are worth this.
#define MAX_ROUND_WORK 400000000LL

// The solution is optimal when `top`, the highest pull that can rise, is no higher than `bottom`.
struct Survey {
    double top, bottom, n_free, intercept;
};

__device__ Survey survey(const Solve& s, double penalty) {
    double top = -INF, bottom = INF, n_free = 0, sum = 0;
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        const double b = s.b[place(s, row)], residual = s.residual[place(s, row)];
        const double rising = residual + rise_of(s, row, b, penalty);
        const double falling = residual + fall_of(s, row, b, penalty);
        top = greater(top, rising);
        bottom = lesser(bottom, falling);
        if (b != 0 && rising > -INF && falling < INF) n_free += 1, sum += rising;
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
    FOR_MINE(k, size_of(s)) squares += whole_power(s.b[place(s, row_of(s, k))] * s.entry_error, 2);
    return sqrt(total(squares));
}

// Makes the solution at C = `old` a start for the next C on the way to the goal, and returns that.
__device__ double move_on(const Solve& s, double old, bool may_pause) {
    double supports = 0, bounded = 0, least = 0;
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        const double b = s.b[place(s, row)];
        if (b == 0) continue;
        supports += 1;
        bounded += b <= lower(s, row, old) || b >= upper(s, row, old);
        least = fmax(least, fabs(b) / s.weights[row]);
    }
    supports = total(supports);
    bounded = total(bounded);
    least = largest(least);
    double next = s.goal;
    if (next < old) {
        if (bounded == 0) old = least;  // The smallest C whose box holds b.
        if (next > old) return next;
    } else {
        if (next == old || bounded == 0 || !may_pause) return next;
        if (next > 1.5 * MAX_GROWTH * old) next = MAX_GROWTH * old;
        if (bounded <= BOUNDED_SHARE * supports) return next;
    }
    FOR_MINE(k, size_of(s)) {
        const int row = row_of(s, k);
        double &b = s.b[place(s, row)], &residual = s.residual[place(s, row)];
        const double lo = lower(s, row, next), hi = upper(s, row, next), ratio = next / old;
        if (b >= upper(s, row, old)) b = hi;
        else b = b <= lower(s, row, old) ? lo : fmin(fmax(b * ratio, lo), hi);
        residual = target(s, row) - (target(s, row) - residual) * ratio;
    }
    __syncthreads();
    return next;
}

// Sets b and the residual, and returns the first C to solve at.
__device__ double start(const Solve& s) {
    FOR_MINE(k, size_of(s)) {
        const i64 row = row_of(s, k), at = place(s, row);
        s.b[at] = s.start_b ? s.start_b[at] : 0;
        s.residual[at] = s.start_b ? s.start_residual[at] : target(s, row);
    }
    __syncthreads();
    if (s.start_b) return move_on(s, s.penalty, true);
    double penalty = s.goal;
    while (penalty > s.easy_penalty) penalty /= MAX_GROWTH;
    return penalty;
}

__device__ i64 round_limit(i64 size, i64 count, i64 n_free) {
    // Rounds on most of the variables are short, in the hope that fewer will be active after them.
    i64 limit = count > 0.4 * size ? greater(2 * n_free, size / 8 + 10) : 10 * count;
    limit = lesser(limit, MAX_ROUND_WORK / (2 * count + STEP_OVERHEAD));
    // Each variable that moves costs a whole row in `commit`.
    return count * size > MAX_ROUND_WORK ? lesser(limit, MAX_ROUND_WORK / (2 * size) + 1) : limit;
}

template <class Real> __device__ void advance(Solve& s, const Active<Real> active, i64 work) {
    const i64 size = size_of(s);
    double penalty = s.stage == NEW ? start(s) : s.penalty, gap = INF, intercept = 0, noise = 0;
    i64 steps = s.steps, reads = s.reads, stage = UNDER_WAY;
    while (stage != DONE && work > 0) {
        const Survey now = survey(s, penalty);
        const double tol = penalty == s.goal ? s.tol : fmax(s.tol, WAYPOINT_TOL);
        gap = now.top - now.bottom;
        intercept = now.intercept;
        work -= 8 * (size + STEP_OVERHEAD);
        if (gap >= tol && steps < s.max_steps) {
            const double middle = (now.top + now.bottom) / 2;
            const int count = activate(s, active, penalty, middle, gap / 4);
            const i64 limit = lesser(round_limit(size, count, now.n_free), s.max_steps - steps);
            const i64 taken = pair_steps<Real>(s, active, count, penalty, middle, 0.9 * tol, limit);
            const i64 read = 2 * taken * count + commit(s, active, count) * size;
            steps += taken;
            reads += read;
            work -= read + taken * STEP_OVERHEAD;
            if (taken > 0) continue;
        }
        noise = noise_of(s);
        if (penalty == s.goal || !(noise <= s.max_noise)) stage = DONE;
        else penalty = move_on(s, penalty, steps < s.max_steps);
    }
    __syncthreads();  // All have read what the first thread now changes.
    if (threadIdx.x == 0) {
        s.penalty = penalty;
        s.stage = stage;
        s.steps = steps;
        s.reads = reads;
        s.gap = penalty == s.goal ? gap : INF;
        s.intercept = intercept;
        s.noise = noise;
    }
}

// A block for each solve. No duel has more rows than `size`.
extern "C" __global__ void __launch_bounds__(MAX_THREADS)
advance_solves(Solve* solves, double* scratch, i64 size, i64 work) {
    Solve& s = solves[blockIdx.x];
    double* own = scratch + (i64)blockIdx.x * SCRATCH_COLUMNS * size;
    if (s.matrix.is_float64) advance(s, Active<double>(own, size), work);
    else advance(s, Active<float>(own, size), work);
}
