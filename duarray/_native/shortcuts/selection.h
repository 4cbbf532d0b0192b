/* Of `length` elements in `all`, the mask chooses `count`. */

#include <Python.h>

Py_ssize_t count_true(const char *mask, Py_ssize_t length);
void take_chosen(const char *mask, Py_ssize_t length, Py_ssize_t count, char *all, char *chosen,
                 int size);
void fill_chosen(const char *mask, Py_ssize_t length, char *all, const char *cell, int size);
void put_chosen(const char *mask, Py_ssize_t length, Py_ssize_t count, char *all, char *chosen,
                int size);
