// Runs a grid one block at a time. A thread that has to wait for others is parked as a fiber.
#include <ucontext.h>

#include <initializer_list>

struct Dimensions { unsigned x, y, z; };
extern "C" { Dimensions threadIdx, blockIdx, blockDim, gridDim; }

namespace {

constexpr unsigned WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 1 << 17;

struct Barrier {
    unsigned members, waiting, round;

    void open_if_full() {
        if (waiting && waiting == members) waiting = 0, ++round;
    }
};

struct Fiber {
    ucontext_t context;
    const Barrier* awaited;  // null once it has finished
    unsigned round;
    char stack[STACK_BYTES];
};

Fiber fibers[MAX_THREADS], *running;
ucontext_t scheduler;
Barrier block, warps[MAX_THREADS / WARP];
unsigned started;
void (*kernel)(void**);
void** arguments;

// Two of each: a quick thread may reach the next barrier before a slow one has read this one's.
unsigned long long offered[2][MAX_THREADS];
int votes[2];

void wait_at(Barrier& barrier) {
    const unsigned thread = threadIdx.x;
    running->awaited = &barrier;
    running->round = barrier.round;
    ++barrier.waiting;
    barrier.open_if_full();
    swapcontext(&running->context, &scheduler);
    threadIdx.x = thread;
}

// One fiber runs thread after thread until one waits, so most kernels never switch.
void run_threads() {
    while (started < blockDim.x) {
        threadIdx.x = started++;
        kernel(arguments);
        for (Barrier* barrier : {&block, &warps[threadIdx.x / WARP]}) {
            --barrier->members;
            barrier->open_if_full();
        }
    }
    running->awaited = nullptr;
}

void resume(Fiber& fiber) {
    running = &fiber;
    swapcontext(&scheduler, &fiber.context);
}

bool run_block() {
    block = {blockDim.x, 0, 0};
    for (Barrier& warp : warps) warp = {WARP, 0, 0};
    unsigned count = 0;
    for (started = 0; started < blockDim.x; ++count) {
        Fiber& fiber = fibers[count];
        getcontext(&fiber.context);
        fiber.context.uc_stack = {};
        fiber.context.uc_stack.ss_sp = fiber.stack;
        fiber.context.uc_stack.ss_size = STACK_BYTES;
        fiber.context.uc_link = &scheduler;
        makecontext(&fiber.context, run_threads, 0);
        resume(fiber);
    }
    for (bool moved = true; moved;) {
        moved = false;
        for (Fiber* fiber = fibers; fiber < fibers + count; ++fiber) {
            if (fiber->awaited && fiber->awaited->round != fiber->round) resume(*fiber), moved = true;
        }
    }
    return block.members == 0;
}

}

extern "C" int __syncthreads_or(int vote) {
    int& verdict = votes[block.round % 2];
    verdict = (block.waiting && verdict) || vote;
    wait_at(block);
    return verdict;
}

extern "C" unsigned long long exchange_in_warp(unsigned long long value, unsigned lane) {
    const unsigned warp = threadIdx.x / WARP;
    unsigned long long* const values = offered[warps[warp].round % 2];
    values[threadIdx.x] = value;
    wait_at(warps[warp]);
    return values[warp * WARP + lane];
}

// False if threads were left waiting for each other. A GPU promises no order of blocks, and going
// backwards shows a kernel that counts on the obvious one.
extern "C" bool run_grid(void (*entry)(void**), void** places, unsigned columns, unsigned rows, unsigned threads) {
    kernel = entry;
    arguments = places;
    gridDim = {columns, rows, 1};
    blockDim = {threads, 1, 1};
    for (blockIdx.y = rows; blockIdx.y--;) {
        for (blockIdx.x = columns; blockIdx.x--;) {
            if (!run_block()) return false;
        }
    }
    return true;
}
