// A formula between some rows and all rows, in float64. Threads share nothing: each has REACH rows
// and REACH columns. The host defines WARP, REACH and IS_SPARSE before this text, and `formula`
// after it.

#define PAIRS (REACH * REACH)
#define EACH_PAIR _Pragma("unroll") for (int p = 0; p < PAIRS; p++)
#define X walk.x[p / REACH]
#define Y walk.y[p % REACH]

// The points as CSR, or else dense and a feature at a time, and which of them this thread has.
struct Tile {
    const double* values;
    const i64 *features, *starts;
    i64 n, n_features, top, rows[REACH], columns[REACH];
};

#if IS_SPARSE
// Goes through the features that either of two rows has, and then all the others at once.
struct Walk {
    const Tile& t;
    i64 a, c, unseen;
    double x[1], y[1], times;

    __device__ Walk(const Tile& t)
        : t(t), a(t.starts[t.rows[0]]), c(t.starts[t.columns[0]]), unseen(t.n_features) {}

    __device__ bool next() {
        const i64 of_x = a < t.starts[t.rows[0] + 1] ? t.features[a] : t.n_features;
        const i64 of_y = c < t.starts[t.columns[0] + 1] ? t.features[c] : t.n_features;
        const bool is_rest = lesser(of_x, of_y) == t.n_features;
        x[0] = !is_rest && of_x <= of_y ? t.values[a++] : 0;
        y[0] = !is_rest && of_y <= of_x ? t.values[c++] : 0;
        const i64 count = is_rest ? unseen : 1;
        times = count;
        unseen -= count;
        return count > 0;
    }
};
#else
struct Walk {
    const Tile& t;
    i64 feature;
    double x[REACH], y[REACH], times;

    __device__ Walk(const Tile& t) : t(t), feature(0), times(1) {}

    __device__ bool next() {
        if (feature == t.n_features) return false;
        const double* values = t.values + feature++ * t.n;
#pragma unroll
        for (int k = 0; k < REACH; k++) x[k] = values[t.rows[k]], y[k] = values[t.columns[k]];
        return true;
    }
};
#endif

__device__ inline double divide(double a, double b) { return b == 0 ? 0 : a / b; }
__device__ inline double sigmoid(double a) { return 1 / (1 + exp(-a)); }
__device__ inline double softplus(double a) { return greater(a, 0.0) + log1p(exp(-fabs(a))); }

__device__ __forceinline__ void formula(const Tile& tile, const double* numbers, double* results);

// `rows` ascend. With `is_mirrored`, `out` is the whole matrix, and gets their part of its upper
// half and the mirror image of that. Without, it has a row for each of `rows`.
extern "C" __global__ void fill(const double* values, const i64* features, const i64* starts, i64 n,
                                i64 n_features, const double* numbers, double offset,
                                const i64* rows, i64 n_rows, i64 is_mirrored, i64 is_float64,
                                void* out) {
    const i64 warp = thread_number() / WARP, n_bands = (n_rows + REACH - 1) / REACH;
    const i64 top = warp % n_bands * REACH;
    const i64 left = warp / n_bands * REACH * WARP + thread_number() % WARP;
    if (left >= n || (is_mirrored && left + (REACH - 1) * WARP < rows[top])) return;
    Tile tile = {values, features, starts, n, n_features, top, {}, {}};
#pragma unroll
    for (int k = 0; k < REACH; k++) {
        tile.rows[k] = rows[lesser(top + k, n_rows - 1)];
        tile.columns[k] = lesser(left + k * WARP, n - 1);
    }
    double results[PAIRS];
    formula(tile, numbers, results);
    EACH_PAIR {
        const i64 a = top + p / REACH, column = left + p % REACH * WARP;
        const i64 row = tile.rows[p / REACH];
        if (a >= n_rows || column >= n || (is_mirrored && column < row)) continue;
        const i64 at = (is_mirrored ? row : a) * n + column;
        const i64 mirror = is_mirrored ? column * n + row : at;
        if (is_float64) ((double*)out)[at] = ((double*)out)[mirror] = results[p] - offset;
        else ((float*)out)[at] = ((float*)out)[mirror] = results[p] - offset;
    }
}
