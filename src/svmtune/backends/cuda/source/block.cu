// What the threads of a block work out together. All of them must call these, and all get the same
// answer. Each is also a barrier: what any thread wrote before the call, all see after it.

#define MAX_THREADS 512  // A block has a power of two, up to this.
#define FOR_MINE(k, count) for (int k = threadIdx.x; k < (count); k += blockDim.x)

template <class T, class Join> __device__ inline T reduce(T mine, Join join) {
    __shared__ T held[MAX_THREADS];
    held[threadIdx.x] = mine;
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) held[threadIdx.x] = mine = join(mine, held[threadIdx.x + half]);
        __syncthreads();
    }
    const T result = held[0];
    __syncthreads();
    return result;
}

__device__ inline double total(double mine) {
    return reduce(mine, [](double a, double b) { return a + b; });
}

__device__ inline double largest(double mine) {
    return reduce(mine, [](double a, double b) { return greater(a, b); });
}

template <class Real> struct Choice {
    Real score;
    int index;
};

// The index with the highest score. Of equals it is the last, whatever the size of the block.
template <class Real> __device__ inline int best(Choice<Real> mine) {
    auto better = [](Choice<Real> a, Choice<Real> b) {
        return a.score > b.score || (a.score == b.score && a.index > b.index) ? a : b;
    };
    return reduce(mine, better).index;
}

// Calls `put(k, rank)` for each k below `count` that is wanted, and says how many are. `put` may
// change nothing that `is_wanted` reads for another k.
template <class Test, class Put> __device__ inline int pack(int count, Test is_wanted, Put put) {
    __shared__ int counts[MAX_THREADS];
    const int share = (count + blockDim.x - 1) / blockDim.x;
    const int begin = threadIdx.x * share, end = lesser(begin + share, count);
    int mine = 0, rank = 0, all = 0;
    for (int k = begin; k < end; k++) mine += is_wanted(k);
    counts[threadIdx.x] = mine;
    __syncthreads();
    for (unsigned other = 0; other < blockDim.x; other++) {
        if (other == threadIdx.x) rank = all;
        all += counts[other];
    }
    for (int k = begin; k < end; k++)
        if (is_wanted(k)) put(k, rank++);
    __syncthreads();
    return all;
}
