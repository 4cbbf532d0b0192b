/* A thread spins for a moment after its work, so that a loop's next launch finds it awake. It
   yields as it spins, and then sleeps, which leaves the core to BLAS's threads. The caller never
   waits for one that has not started. */

#include "threads.h"

#ifdef _WIN32
#include <windows.h>
#define exchange(word, value) InterlockedExchange64(word, value)
#define increment(word) (InterlockedIncrement64(word) - 1)
#define replace(word, old, value) (InterlockedCompareExchange64(word, value, old) == (old))
#define current(word) ReadAcquire64(word)
#define give_way() SwitchToThread()
#define relax() YieldProcessor()
#else
#include <sched.h>
#define exchange(word, value) __atomic_exchange_n(word, value, __ATOMIC_ACQ_REL)
#define increment(word) __atomic_fetch_add(word, 1, __ATOMIC_RELAXED)
#define replace(word, old, value) __sync_bool_compare_and_swap(word, old, value)
#define current(word) __atomic_load_n(word, __ATOMIC_ACQUIRE)
#define give_way() sched_yield()
#if defined(__x86_64__)
#define relax() __builtin_ia32_pause()
#elif defined(__aarch64__)
#define relax() __asm__ volatile("isb")
#else
#define relax()
#endif
#endif

enum { SPINS = 16, YIELDS = 400 }; /* together, a few tenths of a millisecond */
enum { IDLE, ASLEEP, OFFERED, WORKING };

typedef volatile long long Word;

typedef struct {
    Word state;
    PyThread_type_lock alarm;
    char apart[128]; /* so that no two share a cache line */
    Word next;
    long long stop;
    char also_apart[128];
} Thread;

static struct {
    Word is_taken, should_rest;
    int started, threads;
    Job job;
    void *context;
    Thread *members[MAX_THREADS];
} team;

/* Each begins with a range of its own, so that a loop finds the same data in the same core. */
static void work(int own) {
    for (int turn = 0; turn < team.threads; turn++) {
        Thread *owner = team.members[(own + turn) % team.threads];
        long long index;
        while (current(&owner->next) < owner->stop &&
               (index = increment(&owner->next)) < owner->stop)
            team.job(team.context, own, (Py_ssize_t)index);
    }
}

static int stays(Word *word, long long value) {
    for (int spin = 0; spin < SPINS; spin++) {
        if (current(word) != value) return 0;
        relax();
    }
    give_way();
    return 1;
}

static void serve(void *number) {
    const int own = (int)(Py_intptr_t)number;
    Thread *self = team.members[own];
    for (;;) {
        int yields = 0;
        while (yields < YIELDS && stays(&self->state, IDLE))
            yields = current(&team.should_rest) ? YIELDS : yields + 1;
        if (yields == YIELDS && replace(&self->state, IDLE, ASLEEP))
            PyThread_acquire_lock(self->alarm, WAIT_LOCK);
        if (replace(&self->state, OFFERED, WORKING)) {
            work(own);
            exchange(&self->state, IDLE);
        }
    }
}

static int start_one(void) {
    Thread *member = team.members[team.started] = calloc(1, sizeof(Thread));
    if (member == NULL) return 0;
    if (!team.started) return 1;
    if ((member->alarm = PyThread_allocate_lock()) != NULL) {
        PyThread_acquire_lock(member->alarm, WAIT_LOCK);
        void *number = (void *)(Py_intptr_t)team.started;
        if (PyThread_start_new_thread(serve, number) != PYTHREAD_INVALID_THREAD_ID) return 1;
        PyThread_free_lock(member->alarm);
    }
    free(member);
    return 0;
}

void run_jobs(Job job, void *context, Py_ssize_t count, int threads) {
    if (threads > count) threads = (int)count;
    const int has_team = threads > 1 && replace(&team.is_taken, 0, 1);
    if (has_team) {
        while (team.started < threads && start_one()) team.started++;
        if (threads > team.started) threads = team.started;
    }
    if (has_team && threads > 1) {
        exchange(&team.should_rest, 0);
        team.job = job, team.context = context, team.threads = threads;
        for (int number = 0; number < threads; number++) {
            team.members[number]->next = (long long)count * number / threads;
            team.members[number]->stop = (long long)count * (number + 1) / threads;
        }
        for (int number = 1; number < threads; number++)
            if (exchange(&team.members[number]->state, OFFERED) == ASLEEP)
                PyThread_release_lock(team.members[number]->alarm);
        work(0);
        for (int number = 1; number < threads; number++)
            if (!replace(&team.members[number]->state, OFFERED, IDLE))
                while (stays(&team.members[number]->state, WORKING)) continue;
    } else {
        for (Py_ssize_t index = 0; index < count; index++) job(context, 0, index);
    }
    if (has_team) exchange(&team.is_taken, 0);
}

void rest_threads(void) {
    exchange(&team.should_rest, 1);
}

void forget_threads(void) {
    team.is_taken = team.started = 0;
}
