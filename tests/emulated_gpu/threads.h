// Enough of CUDA to run its kernels on the CPU. Blocks run one after another. A block's
// threads are fibres, and each runs alone until its next barrier, so a missing barrier shows as a
// result that depends on the order of the threads.

#include <math.h>
#include <string.h>
#include <ucontext.h>

#include <algorithm>
#include <functional>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __forceinline__ inline
#define __shared__ static
#define __launch_bounds__(...)
#define __syncthreads() emulation::wait_at(__LINE__)

static struct { unsigned x; } threadIdx, blockIdx, blockDim;

template <class To, class From> static To same_bits(From value) {
    To result;
    memcpy(&result, &value, sizeof result);
    return result;
}

#define __longlong_as_double same_bits<double, long long>
#define __double_as_longlong same_bits<long long, double>
#define __float_as_int same_bits<int, float>
#define __ldg(address) (*(address))
#define __fdividef(a, b) ((a) / (b))

static inline void atomicAdd(int* sum, int value) { *sum += value; }
static inline void atomicMax(unsigned* most, unsigned value) { *most = std::max(*most, value); }

namespace emulation {

enum Outcome { FINE, WRONG_ARGUMENTS, THREADS_PARTED };
constexpr int ENDED = -1, STACK_BYTES = 1 << 17;

struct Fibre {
    ucontext_t context;
    int line;  // Of the barrier that it waits at.
    std::vector<char> stack = std::vector<char>(STACK_BYTES);
};

static std::vector<Fibre> fibres;
static ucontext_t scheduler;
static std::function<void()> body;

static inline void wait_at(int line) {
    fibres[threadIdx.x].line = line;
    swapcontext(&fibres[threadIdx.x].context, &scheduler);
}

static void run_thread() {
    body();
    fibres[threadIdx.x].line = ENDED;
}

static bool run_block(bool is_reversed) {
    for (Fibre& fibre : fibres) {
        getcontext(&fibre.context);
        fibre.context.uc_stack = {fibre.stack.data(), 0, STACK_BYTES};
        fibre.context.uc_link = &scheduler;
        makecontext(&fibre.context, run_thread, 0);
    }
    do {
        for (unsigned turn = 0; turn < blockDim.x; turn++) {
            threadIdx.x = is_reversed ? blockDim.x - 1 - turn : turn;
            swapcontext(&scheduler, &fibres[threadIdx.x].context);
        }
        for (Fibre& fibre : fibres)
            if (fibre.line != fibres[0].line) return false;
    } while (fibres[0].line != ENDED);
    return true;
}

// `kind` is 'p' for an array, 'd' for a float64, 'i' for an int64, and '0' for an int64 of zero.
template <class T> static bool accepts(char kind) {
    if (std::is_pointer_v<T>) return kind == 'p' || kind == '0';
    if (std::is_same_v<T, double>) return kind == 'd';
    return std::is_same_v<T, long long> && (kind == 'i' || kind == '0');
}

template <class... T, size_t... K>
static bool load(void (*kernel)(T...), const long long* words, const char* kinds,
                 std::index_sequence<K...>) {
    body = [=] { kernel(same_bits<T>(words[K])...); };
    return strlen(kinds) == sizeof...(T) && (accepts<T>(kinds[K]) && ...);
}

template <class... T>
static int launch(void (*kernel)(T...), int blocks, int threads, int is_reversed,
                  const long long* words, const char* kinds) {
    if (!load(kernel, words, kinds, std::index_sequence_for<T...>())) return WRONG_ARGUMENTS;
    fibres.resize(blockDim.x = threads);
    for (int turn = 0; turn < blocks; turn++) {
        blockIdx.x = is_reversed ? blocks - 1 - turn : turn;
        if (!run_block(is_reversed)) return THREADS_PARTED;
    }
    return FINE;
}

}  // namespace emulation

#define EXPORT(kernel)                                                                           \
    extern "C" int launch_##kernel(int blocks, int threads, int is_reversed,                     \
                                   const long long* words, const char* kinds) {                  \
        return emulation::launch(kernel, blocks, threads, is_reversed, words, kinds);            \
    }
