"""Where anyone else can see an array's memory, a store writes only what NumPy's would."""

import contextvars
import mmap
import sys
import threading

import numpy
import pytest

import duarray
from conftest import accelerator_in_use, running
from duarray._host import program as host_program
from duarray._tape import library, tape
from duarray._user_kernels.staging import Staged
from oracle import check, forget_plans, run_python

HALF = mmap.PAGESIZE  # elements, so that each half has pages of its own
LOWER = numpy.arange(2 * HALF) < HALF


def stencil(np, x, mask, values):
    x[1 : HALF - 1] = x[: HALF - 2] + x[2:HALF] + values[: HALF - 2]


def windows(np, x, mask, values):
    x[:HALF] = values[:HALF]
    x[3:9] *= 2


STORES = {
    "number": lambda np, x, mask, values: x.__setitem__(mask, 7),
    "pending number": lambda np, x, mask, values: x.__setitem__(mask, values[3, ...]),
    "values": lambda np, x, mask, values: x.__setitem__(mask, values[:HALF]),
    "rows": lambda np, x, mask, values: x.reshape(-1, 8).__setitem__(mask[::8], 7),
    "where": lambda np, x, mask, values: np.add(values, 1, out=x, where=mask),
    "two outputs": lambda np, x, mask, values: np.divmod(values, 3, x, values, where=mask),
    "clip": lambda np, x, mask, values: np.clip(values, 1, 5, out=x, where=mask),
    "copyto": lambda np, x, mask, values: np.copyto(x, values, where=mask),
    "copyto with a cast": lambda np, x, mask, values: np.copyto(x, values > 9, where=mask),
    "putmask": lambda np, x, mask, values: np.putmask(x, mask, values),
    "place": lambda np, x, mask, values: np.place(x, mask, values),
    "put": lambda np, x, mask, values: np.put(x, np.arange(HALF), values),
    "at": lambda np, x, mask, values: np.add.at(x, np.arange(HALF), values[:HALF]),
    "nan_to_num": lambda np, x, mask, values: np.nan_to_num(x, copy=False),
    "stencil": stencil,
    "windows": windows,
}


@pytest.mark.parametrize("store", STORES.values(), ids=STORES)
def test_a_store_leaves_the_other_pages_of_a_map_alone(mode, tmp_path, store):
    """A private map shows its file's changes, except on a page that has been written."""

    def program(np):
        path = tmp_path / np.__name__
        numpy.where(LOWER, numpy.nan, 1).tofile(path)
        x = np.asarray(numpy.memmap(path, float, "c"))
        store(np, x, np.arange(2 * HALF) < HALF, np.arange(2.0 * HALF) * 2)
        duarray.synchronize()
        numpy.memmap(path, float, "r+")[HALF:] = 5
        return numpy.array(x)

    check(program)


@pytest.mark.skipif(sys.platform != "linux", reason="needs mprotect")
@pytest.mark.parametrize("place", ["auto", "sim"])
def test_an_alias_that_appears_while_a_store_is_recorded(place):
    """As another thread's can. A write to its half would end the process."""
    code = """
        import ctypes, mmap, numpy
        import duarray as np
        from duarray._recording import elementwise

        x, is_on_tape, aliases = np.arange(100_000.0), elementwise.is_on_tape, []

        def protect(access):
            page = aliases[0][75_000:].ctypes.data // mmap.PAGESIZE * mmap.PAGESIZE
            assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(page), mmap.PAGESIZE, access)

        def then_shared(target):
            answer = is_on_tape(target)
            aliases.append(numpy.asarray(x))
            protect(mmap.PROT_READ)
            return answer

        elementwise.is_on_tape = then_shared
        np.copyto(x, -1, where=np.arange(100_000) < 50_000)
        protect(mmap.PROT_READ | mmap.PROT_WRITE)
        assert aliases[0].tolist() == [-1] * 50_000 + list(range(50_000, 100_000))
    """
    run_python(code, DUARRAY_BACKEND="sim", DUARRAY_DEVICE=place)


def in_a_thread(work):
    thread = threading.Thread(target=contextvars.copy_context().run, args=(work,))
    thread.start()
    return thread


def test_an_export_has_the_stores_that_came_during_its_flush(host, monkeypatch):
    x, prepare = duarray.array(numpy.arange(1000.0)) * 2 + 1, host_program.prepare
    stores = [lambda: x.__setitem__(slice(500, None), -1)]

    def meanwhile(kernel):
        if stores:
            in_a_thread(stores.pop()).join(20)
        return prepare(kernel)

    forget_plans()
    monkeypatch.setattr(host_program, "prepare", meanwhile)
    alias = numpy.asarray(x)
    assert not stores and alias.tolist() == [*range(1, 1000, 2), *[-1] * 500]


@pytest.fixture
def sim():
    with running("auto-sim"):
        yield accelerator_in_use().backend


def after(monkeypatch, owner, name, action):
    """Do `action` once, when the next call of this function has done its work."""
    function, actions = getattr(owner, name), [action]

    def call(*args, **options):
        result = function(*args, **options)
        if actions:
            actions.pop()()
        return result

    monkeypatch.setattr(owner, name, call)
    return actions


@pytest.mark.parametrize("use", [lambda x, y: (x + y).max(), lambda x, y: duarray.dot(x, y)])
def test_an_alias_that_writes_and_dies_during_an_upload(sim, monkeypatch, use):
    x, y = duarray.array(numpy.zeros((300, 300))), duarray.ones((300, 300), device="sim")
    duarray.synchronize()
    aliases = [numpy.asarray(x)]
    waiting = after(monkeypatch, sim, "upload", lambda: aliases.pop().__setitem__((0, 0), 5))
    use(x, y).tolist()
    assert not waiting
    x += y
    assert x[0, :2].tolist() == [6, 1]


def test_an_alias_that_appears_before_a_scatter(sim, monkeypatch):
    x, index = duarray.array(numpy.zeros(1000)), duarray.arange(500, device="sim")
    aliases = []
    after(monkeypatch, library, "choose_place", lambda: aliases.append(numpy.asarray(x)))

    def write():
        aliases[0][-1] = 5

    waiting = after(monkeypatch, sim, "call", write)
    x[index] = 1
    for action in waiting:
        action()
    assert x.tolist() == [1] * 500 + [0] * 499 + [5]


def test_another_threads_write_during_a_prefetch(sim, monkeypatch):
    x, threads = duarray.array(numpy.zeros(1000)), []

    def write():
        threads.append(in_a_thread(lambda: x.__setitem__(-1, 5)))
        threads[0].join(0.1)  # it may be waiting for the upload

    after(monkeypatch, sim, "start_upload", write)
    duarray.prefetch(x)
    threads[0].join(20)
    x += duarray.ones(1000, device="sim")
    assert x[-2:].tolist() == [1, 6]


@pytest.mark.parametrize("as_pointers", [False, True])
def test_a_users_kernel_writes_back_only_what_it_changed(host, as_pointers):
    real = numpy.zeros(100)
    with tape.lock:
        staged = Staged([real[:50]], {0}, as_pointers=as_pointers)
        buffer, layout = staged.args[0]
        layout.over(buffer.host)[:10] = 1  # the kernel
        real[[20, 70]] = 5  # another thread
        staged.write_back()
    assert real[[9, 10, 20, 70]].tolist() == [1, 0, 5, 5]
