// The KKT conditions, and the working set that they lead to.

#define MAX_WORKING (SLOTS * MAX_THREADS)

// `top` is the highest negative gradient of a variable that can rise, and `bottom` the lowest of
// one that can fall. The KKT violation is their difference.
struct Kkt {
    double top, bottom, intercept;
};

__device__ Kkt check_kkt(const Solve& s, double C) {
    double top = -INF, bottom = INF, n_free = 0, sum = 0;
    for_my_variables(s, [&](int k, Variable v) {
        const Box box = box_of(s, k, C * v.weight);
        v.residual -= ridge_of(s, C * v.weight) * v.alpha;
        const double rising = v.residual + rise_of(v.alpha, box, s.epsilon);
        const double falling = v.residual + fall_of(v.alpha, box, s.epsilon);
        top = greater(top, rising);
        bottom = lesser(bottom, falling);
        if (v.alpha != 0 && rising > -INF && falling < INF) n_free += 1, sum += rising;
    });
    top = largest(top);
    bottom = -largest(-bottom);
    n_free = total(n_free);
    sum = total(sum);
    // A side is empty when a class has no rows to train on; the other class then wins.
    const double middle = (top > -INF ? top : 0) / 2 + (bottom < INF ? bottom : 0) / 2;
    return {top, bottom, n_free > 0 ? sum / n_free : middle};
}

// A variable's rank is a bin of its distance from `top`, or BINS plus a bin of that from `bottom`,
// or one of the others. It lasts from round to round.
enum Rank { BINS = 126, JOINED = 2 * BINS, KEPT, LEFT_OUT };

// One side takes all below the rank `last`, and `ties` of that rank.
struct Cut {
    int last, ties;
};

__device__ inline Cut cut_at(const int* counts, int first, int wanted) {
    while (wanted > counts[first]) wanted -= counts[first++];
    return {first, wanted};
}

// Lists the working set in `chosen`, and gives its size. Half of it joined in the last round, and
// half is the worst of the others on either side. The worst alone would swing between two sets.
__device__ int select_working_set(const Solve& s, double C, Kkt kkt, int* chosen) {
    __shared__ int counts[2 * BINS];
    FOR_MINE(rank, 2 * BINS) counts[rank] = 0;
    __syncthreads();
    for_my_variables(s, [&](int k, Variable v) {
        const Box box = box_of(s, k, C * v.weight);
        v.residual -= ridge_of(s, C * v.weight) * v.alpha;
        const double up = kkt.top - (v.residual + rise_of(v.alpha, box, s.epsilon));
        const double down = (v.residual + fall_of(v.alpha, box, s.epsilon)) - kkt.bottom;
        const double distance = fmin(up, down);
        int rank = v.rank == JOINED ? KEPT : LEFT_OUT;
        if (rank != KEPT && distance < INF) {
            // The worst have the first bin to themselves, which makes sure of progress.
            const double share = distance / (distance + (kkt.top - kkt.bottom));
            rank = (up > down) * BINS + (distance > 0) + (int)((BINS - 2) * share);
            atomicAdd(&counts[rank], 1);
        }
        s.ranks[k] = rank;
    });
    __syncthreads();
    int n_up = 0, n_down = 0;
    for (int bin = 0; bin < BINS; bin++) n_up += counts[bin], n_down += counts[BINS + bin];
    const int size = size_of(s), most = SLOTS * blockDim.x, room = size <= most ? most : most / 2;
    n_up = lesser(n_up, greater(room / 2, room - n_down));
    n_down = lesser(n_down, room - n_up);
    const Cut up = cut_at(counts, 0, n_up), down = cut_at(counts, BINS, n_down);

    // One number counts three things: those that are sure to be in, and the ties of either side.
    const int bits = 21, mask = (1 << bits) - 1;
    auto tally_of = [&](int rank) -> i64 {
        if (rank == up.last || rank == down.last) return 1LL << (rank < BINS ? bits : 2 * bits);
        return rank == KEPT || rank < (rank < BINS ? up.last : down.last);
    };
    auto taken_of = [&](i64 tally) {
        const int of_up = tally >> bits & mask, of_down = tally >> 2 * bits;
        return (int)(tally & mask) + lesser(of_up, up.ties) + lesser(of_down, down.ties);
    };
    i64 tally = 0;
#pragma unroll 8
    FOR_MINE(k, size) tally += tally_of(s.ranks[k]);
    const Sums sums = prefix_sum(tally);
    const int begin = taken_of(sums.before), end = taken_of(sums.before + tally);
    tally = sums.before;
    for (int k = threadIdx.x, a = begin; a < end; k += blockDim.x) {
        tally += tally_of(s.ranks[k]);
        if (taken_of(tally) == a) continue;
        chosen[a++] = k;
        if (s.ranks[k] != KEPT) s.ranks[k] = JOINED;
    }
    __syncthreads();
    return taken_of(sums.all);
}
