// Second-order SMO steps on a working set, in the matrix's precision. Each thread has SLOTS
// neighbouring variables in its registers.

// In shared memory.
struct WorkingSet {
    int variables[MAX_WORKING], rows[MAX_WORKING];
    double alpha[MAX_WORKING], widths[MAX_WORKING];
    // Only differences of gradients matter. Float32 has the most digits for them if the residual is
    // counted from where it would be at an optimum: the middle, moved by epsilon towards it.
    bool is_above[MAX_WORKING];
    bool is_cached[MAX_WORKING];
};

// A score's leading bits above a position, so that one atomic maximum finds the best position.
__device__ inline unsigned key_of_bits(int bits, int a) {
    return ((bits ^ (bits >> 31 | 1u << 31)) & ~(MAX_WORKING - 1)) | a;
}
__device__ inline unsigned key_of(float score, int a) {
    return key_of_bits(__float_as_int(score), a);
}
__device__ inline unsigned key_of(double score, int a) {
    return key_of_bits(__double_as_longlong(score) >> 32, a);
}

__device__ inline float rough_ratio(float a, float b) { return __fdividef(a, b); }
__device__ inline double rough_ratio(double a, double b) { return a / b; }

template <class Real> struct alignas(16) Slots {
    Real at[SLOTS];
};

// An index would move the values from registers to memory.
template <class Real> __device__ inline Real pick(const Real (&values)[SLOTS], int a) {
    static_assert(SLOTS == 4);
    const Real first = values[0], second = values[1], third = values[2], fourth = values[3];
    return a & 2 ? (a & 1 ? fourth : third) : (a & 1 ? second : first);
}

// What `rise_of` and `fall_of` add to a residual that is counted from the middle.
template <class Real> struct Terms {
    Real rise, fall;
};

template <class Real>
__device__ inline Terms<Real> terms_of(const Solve& s, const WorkingSet& set, int a) {
    const Box box = box_of(s, set.variables[a], set.widths[a]);
    const double alpha = set.alpha[a], lean = set.is_above[a] ? s.epsilon : -s.epsilon;
    return {(Real)(rise_of(alpha, box, s.epsilon) + lean),
            (Real)(fall_of(alpha, box, s.epsilon) + lean)};
}

// Raises alpha i and lowers alpha j, and gives by how much.
__device__ inline double move_pair(const Solve& s, WorkingSet& set, int i, int j, double wanted) {
    // A step ends at zero, where epsilon changes its sign.
    const double alpha_i = set.alpha[i], alpha_j = set.alpha[j];
    const bool has_kink = s.epsilon > 0 || !s.is_squared;
    const double hi = box_of(s, set.variables[i], set.widths[i]).hi;
    const double lo = box_of(s, set.variables[j], set.widths[j]).lo;
    const double ceiling = has_kink && alpha_i < 0 ? 0 : hi;
    const double bottom = has_kink && alpha_j > 0 ? 0 : lo;
    const double longest = fmin(ceiling - alpha_i, alpha_j - bottom), step = fmin(wanted, longest);
    // Where only rounding parts their limits, both reach their bounds. One that was left a hair
    // short would count as free, and would set the intercept.
    const double reach = step + (step < longest ? 0 : 1e-12 * (fabs(alpha_i) + fabs(alpha_j)));
    set.alpha[i] = reach >= ceiling - alpha_i ? ceiling : fmin(alpha_i + step, ceiling);
    set.alpha[j] = reach >= alpha_j - bottom ? bottom : fmax(alpha_j - step, bottom);
    return step;
}

// Until no pair violates by over `tol`. Returns the steps taken. `cache` has room for the working
// set's block of the matrix, whose rows are gathered on first use.
template <class Real>
__device__ int smo_steps(const Solve& s, WorkingSet& set, int count, double C, double middle,
                         Real tol, int limit, Slots<Real>* cache) {
    __shared__ unsigned first_key, second_key;
    __shared__ Real top, own, step, by_ridge_i, by_ridge_j;
    __shared__ Terms<Real> terms_i, terms_j;
    const Matrix matrix = s.matrix;
    const Real flat = s.flat;
    const int mine = threadIdx.x * SLOTS;
    int columns[SLOTS];
    Real residual[SLOTS], rise[SLOTS], fall[SLOTS], diagonal[SLOTS];
    EACH_SLOT {
        const int a = mine + slot, k = set.variables[a < count ? a : 0];
        if (a >= count) set.variables[a] = k;
        set.rows[a] = columns[slot] = row_of(s, k);
        set.alpha[a] = s.alpha[place_of(s, k)];
        set.widths[a] = C * s.weights[columns[slot]];
        const double value = s.residual[place_of(s, k)] - ridge_of(s, set.widths[a]) * set.alpha[a];
        set.is_above[a] = value > middle;
        set.is_cached[a] = false;
        const Terms<Real> terms = terms_of<Real>(s, set, a);
        rise[slot] = a < count ? terms.rise : -INF, fall[slot] = a < count ? terms.fall : INF;
        residual[slot] = value - middle - (value > middle ? s.epsilon : -s.epsilon);
        diagonal[slot] = stored_row<Real>(matrix, columns[slot])[columns[slot]];
    }
    transform(matrix, diagonal);
    EACH_SLOT diagonal[slot] += (Real)fmin(ridge_of(s, set.widths[mine + slot]), FLOAT32_RIDGE);
    if (threadIdx.x == 0) first_key = 0;
    __syncthreads();

    // The row of variable `a`. While it is on its way, the thread that has `a` does `meanwhile`.
    auto row_at = [&](int a, auto meanwhile) {
        Slots<Real> row, &cached = cache[a * blockDim.x + threadIdx.x];
        const bool is_cached = set.is_cached[a], is_mine = a / SLOTS == threadIdx.x;
        if (is_cached) row = cached;
        else EACH_SLOT row.at[slot] = __ldg(stored_row<Real>(matrix, set.rows[a]) + columns[slot]);
        if (is_mine) meanwhile();
        __syncthreads();
        if (!is_cached) {
            transform(matrix, row.at);
            cached = row;
            if (is_mine) set.is_cached[a] = true;
        }
        return row;
    };

    int taken = 0;
    for (; taken < limit; taken++) {
        unsigned key = 0;
        EACH_SLOT key = greater(key, key_of(residual[slot] + rise[slot], mine + slot));
        raise_to(&first_key, key);
        const int i = first_key % MAX_WORKING;
        const Slots<Real> row_i = row_at(i, [&] {
            top = pick(residual, i) + pick(rise, i), own = pick(diagonal, i), second_key = 0;
        });

        Real violations[SLOTS], curvatures[SLOTS];
        key = 0;
        EACH_SLOT {
            const Real violation = violations[slot] = top - (residual[slot] + fall[slot]);
            curvatures[slot] = fmax(own + diagonal[slot] - 2 * row_i.at[slot], flat);
            const Real gain = rough_ratio(violation * violation, curvatures[slot]);
            key = greater(key, violation > tol ? key_of(fabs(gain), mine + slot) : 0);
        }
        raise_to(&second_key, key);
        if (second_key == 0) break;
        const int j = second_key % MAX_WORKING;
        const Slots<Real> row_j = row_at(j, [&] {
            const double ridge_i = ridge_of(s, set.widths[i]), ridge_j = ridge_of(s, set.widths[j]);
            double wanted = pick(violations, j) / pick(curvatures, j);
            // The diagonal may have lost a ridge that is very small or very large.
            if (s.is_squared) wanted = fmin(wanted, pick(violations, j) / (ridge_i + ridge_j));
            const double moved = move_pair(s, set, i, j, wanted);
            step = moved, by_ridge_i = moved * ridge_i, by_ridge_j = moved * ridge_j;
            terms_i = terms_of<Real>(s, set, i), terms_j = terms_of<Real>(s, set, j);
            first_key = 0;
        });

        EACH_SLOT {
            residual[slot] -= step * (row_i.at[slot] - row_j.at[slot]);
            if (mine + slot == i) rise[slot] = terms_i.rise, fall[slot] = terms_i.fall;
            if (mine + slot == j) rise[slot] = terms_j.rise, fall[slot] = terms_j.fall;
            if (s.is_squared && mine + slot == i) residual[slot] -= by_ridge_i;
            if (s.is_squared && mine + slot == j) residual[slot] += by_ridge_j;
        }
    }
    return taken;
}

// Moves alpha to the working set's values, and lists the changes for `update_residuals`.
__device__ void commit(const Solve& s, const WorkingSet& set, int count, Changes& changes) {
    const int begin = threadIdx.x * SLOTS, end = lesser(begin + SLOTS, count);
    int moved = 0;
    for (int a = begin; a < end; a++)
        moved += set.alpha[a] != s.alpha[place_of(s, set.variables[a])];
    const Sums sums = prefix_sum(moved);
    for (int a = begin, m = sums.before; a < end; a++) {
        double& alpha = s.alpha[place_of(s, set.variables[a])];
        if (set.alpha[a] == alpha) continue;
        const i64 row = set.rows[a] << s.matrix.is_float64;  // A double is two floats.
        changes.list[m++] = {stored_row<float>(s.matrix, row), set.alpha[a] - alpha};
        alpha = set.alpha[a];
    }
    if (threadIdx.x == 0) changes.count = sums.all;
}
