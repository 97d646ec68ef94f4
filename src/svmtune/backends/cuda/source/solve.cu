// The first half of a round, in which a block takes one solve a working set further towards its C.
// Every branch around a barrier depends only on values that all threads share.
// The host defines MAX_GROWTH, WAYPOINT_TOL and BOUNDED_SHARE, as the CPU's solver has them, and
// ROUND_STEPS.

// A working set is solved to this share of the whole violation. More would be undone later, unless
// it holds every variable.
#define VIOLATION_SHARE 0.1
#define WHOLE_VIOLATION_SHARE 0.01

// About the most that the matrix's rounding errors add to a margin.
__device__ double noise_of(const Solve& s) {
    double squares = 0;
    for_my_variables(s, [&](int, Variable v) {
        squares += whole_power(v.alpha * s.entry_error, 2);
    });
    return sqrt(total(squares));
}

// Makes the solution at C = `old` a start for the next C on the way to the goal, and returns that.
__device__ double move_on(const Solve& s, double old, bool may_pause) {
    double supports = 0, bounded = 0, least = 0;
    for_my_variables(s, [&](int k, Variable v) {
        if (v.alpha == 0) return;
        const Box box = box_of(s, k, old * v.weight);
        supports += 1;
        bounded += v.alpha <= box.lo || v.alpha >= box.hi;
        least = fmax(least, fabs(v.alpha) / v.weight);
    });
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
    const double ratio = next / old;
    for_my_variables(s, [&](int k, Variable v) {
        const Box before = box_of(s, k, old * v.weight), box = box_of(s, k, next * v.weight);
        const double scaled = fmin(fmax(v.alpha * ratio, box.lo), box.hi), target = target_of(s, k);
        s.alpha[place_of(s, k)] =
            v.alpha >= before.hi ? box.hi : v.alpha <= before.lo ? box.lo : scaled;
        s.residual[place_of(s, k)] = target - (target - v.residual) * ratio;
    });
    __syncthreads();
    return next;
}

// Sets alpha and the residual, and returns the first C to solve at.
__device__ double start(const Solve& s) {
    FOR_MINE(k, size_of(s)) {
        const i64 at = place_of(s, k);
        s.alpha[at] = s.C > 0 ? s.alpha[at + s.start_offset] : 0;
        s.residual[at] = s.C > 0 ? s.residual[at + s.start_offset] : target_of(s, k);
        s.ranks[k] = LEFT_OUT;
    }
    __syncthreads();
    if (s.is_squared) return s.goal;  // Any solution is within the box of any C.
    if (s.C > 0) return move_on(s, s.C, true);
    double C = s.goal;
    while (C > s.easy_C) C /= MAX_GROWTH;
    return C;
}

// Takes one working set's steps, or finds that there are none left and says that the solve is done.
// `s` is a copy of `record` that is quick to read.
__device__ bool advance(const Solve& s, Solve& record, Changes& changes, void* cache) {
    __shared__ WorkingSet set;
    const bool may_step = s.steps < s.max_steps;
    for (double C = s.is_started ? s.C : start(s);; C = move_on(s, C, may_step)) {
        const Kkt kkt = check_kkt(s, C);
        const double tol = C == s.goal ? s.tol : fmax(s.tol, WAYPOINT_TOL);
        const double gap = kkt.top - kkt.bottom, middle = (kkt.top + kkt.bottom) / 2;
        const double first = s.is_started ? s.first_violation : fmax(gap, 1.0);
        const double violation = s.is_squared && !(gap <= RUNAWAY * first) ? INF : gap;
        if (violation >= tol && violation < INF && may_step) {
            const int count = select_working_set(s, C, kkt, set.variables);
            const int limit = lesser<i64>(ROUND_STEPS, s.max_steps - s.steps);
            const bool is_whole = size_of(s) <= SLOTS * blockDim.x;
            const double share = is_whole ? WHOLE_VIOLATION_SHARE : VIOLATION_SHARE;
            const double aim = fmax(0.9 * tol, share * violation);
            const int taken = s.matrix.is_float64
                ? smo_steps<double>(s, set, count, C, middle, aim, limit, (Slots<double>*)cache)
                : smo_steps<float>(s, set, count, C, middle, aim, limit, (Slots<float>*)cache);
            if (taken > 0) {
                commit(s, set, count, changes);
                if (threadIdx.x == 0) record.C = C, record.is_started = 1, record.steps += taken;
                if (threadIdx.x == 0) record.first_violation = first;
                return false;
            }
        }
        const double noise = noise_of(s);
        if (C != s.goal && noise <= s.max_noise) continue;
        if (threadIdx.x == 0) {
            record.violation = C == s.goal ? violation : INF;
            record.intercept = kkt.intercept;
            record.noise = noise;
        }
        return true;
    }
}

// A block for each of `solves`, which it replaces with the next when it is done, and with null
// after the last.
extern "C" __global__ void __launch_bounds__(MAX_THREADS, 2)
take_steps(Solve** solves, Changes* all_changes, char* caches, i64 cache_bytes) {
    __shared__ Solve s;
    Solve* record = solves[blockIdx.x];
    Changes& changes = all_changes[blockIdx.x];
    if (threadIdx.x == 0) changes.count = 0;
    for (; record; record = record->next) {
        __syncthreads();
        if (threadIdx.x == 0) s = *record;
        __syncthreads();
        if (!advance(s, *record, changes, caches + blockIdx.x * cache_bytes)) break;
    }
    if (threadIdx.x == 0) solves[blockIdx.x] = record;
}
