/* Threads that never hold the interpreter lock. */

#include <Python.h>

#define MAX_THREADS 1024

typedef void (*Job)(void *context, int thread, Py_ssize_t index);

/* Do `count` jobs on up to `threads` threads, of which the caller is number 0, and wait for all. */
void run_jobs(Job job, void *context, Py_ssize_t count, int threads);

/* Have them sleep now, since other threads are about to need the cores. */
void rest_threads(void);

/* For the child of a fork, which has none of them. */
void forget_threads(void);
