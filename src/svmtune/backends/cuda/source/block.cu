// What the threads of a block work out together. All of them must call these. Each is also a
// barrier: what any thread wrote before the call, all see after it.
// The host defines MAX_THREADS. A block has a power of two, up to that.

#define FOR_MINE(k, count) for (int k = threadIdx.x; k < (count); k += blockDim.x)

template <class Join> __device__ inline double reduce(double mine, double* held, Join join) {
    held[threadIdx.x] = mine;
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {
        if (threadIdx.x < half) held[threadIdx.x] = mine = join(mine, held[threadIdx.x + half]);
        __syncthreads();
    }
    const double result = held[0];
    __syncthreads();
    return result;
}

__device__ inline double total(double mine) {
    __shared__ double held[MAX_THREADS];
    return reduce(mine, held, [](double a, double b) { return a + b; });
}

__device__ inline double largest(double mine) {
    __shared__ double held[MAX_THREADS];
    return reduce(mine, held, [](double a, double b) { return greater(a, b); });
}

struct Sums {
    i64 before, all;  // Over the threads before this one, and over all.
};

__device__ inline Sums prefix_sum(i64 mine) {
    __shared__ i64 held[MAX_THREADS];
    held[threadIdx.x] = mine;
    __syncthreads();
    Sums sums = {0, 0};
    for (unsigned other = 0; other < blockDim.x; other++) {
        if (other == threadIdx.x) sums.before = sums.all;
        sums.all += held[other];
    }
    __syncthreads();
    return sums;
}

// Raises a number in shared memory to the largest of the threads' own.
__device__ inline void raise_to(unsigned* shared, unsigned mine) {
    atomicMax(shared, mine);  // The compiler reduces each warp first.
    __syncthreads();
}
