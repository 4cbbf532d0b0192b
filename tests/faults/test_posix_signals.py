"""A signal at any moment arrives, and each update has happened once or not at all."""

import signal

import pytest

from conftest import why_no_gpu
from oracle import run_python

pytestmark = pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")


@pytest.fixture(params=["auto", "sim", "cuda"])
def place(request):
    if request.param == "cuda" and why_no_gpu():
        pytest.skip(why_no_gpu())
    return request.param


def test_ctrl_c_never_repeats_or_loses_an_update(place):
    run_python(
        """
        import os, random, signal, threading, time
        import duarray as np

        signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
        x, y = np.zeros(100_000, int), np.zeros(100_000, int)
        # Python exits by SIGINT if one ever left a lazy import's `exec`, so those come first.
        y[1:] = y[:-1] * 0 + x[1:]
        y[1]
        random.seed(0)
        presses = []

        def press(delay, heard):
            # Python drops a KeyboardInterrupt that lands in any `__del__`, so a user presses again.
            while not heard.wait(delay):
                presses.append(os.kill(os.getpid(), signal.SIGINT))
                delay = 3

        def work():  # apart from the `try`, which Python 3.14 lets an interrupted loop escape
            global x, done
            while True:
                x += 1
                done += 1
                y[1:] = y[:-1] * 0 + x[1:]
                if done % 3 == 0:
                    x[done % 7]
                if done % 5 == 0:
                    np.synchronize()

        for attempt in range(60):
            done = int(x[0])
            heard = threading.Event()
            timer = threading.Thread(target=press, args=(random.uniform(0.001, 0.01), heard))
            try:
                timer.start()
                work()
            except KeyboardInterrupt:
                heard.set()
                timer.join()
            values = np.asnumpy(x)
            assert values.min() == values.max() and values[0] in (done, done + 1), (done, values)
            assert len(set(np.asnumpy(y)[1:])) == 1
        assert len(presses) <= 64, len(presses)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
        other = threading.Thread(target=lambda: (x + 1).sum())
        other.start()
        other.join(30)
        assert not other.is_alive(), "the lock was left held"
        """,
        DUARRAY_DEVICE=place,
    )


def test_a_signal_handler_may_compute(place):
    run_python(
        """
        import signal
        import duarray as np

        x, ticks, count = np.zeros(100_000, int), np.zeros(100_000, int), 0

        def tick(*args):
            global count
            count += 1
            ticks[...] += 1
            assert ticks[3] == count
            if count < 100:
                signal.setitimer(signal.ITIMER_REAL, 0.0007)

        signal.signal(signal.SIGALRM, tick)
        tick()
        steps = 0
        while count < 100:
            x += 1
            steps += 1
            assert x[9] == steps
        assert (x == steps).all() and (ticks == count).all()
        """,
        DUARRAY_DEVICE=place,
    )


def test_ctrl_c_stops_a_long_host_kernel_which_then_starts_over():
    run_python(
        """
        import os, signal
        import numpy
        import duarray as np
        from duarray._host import program

        signal.signal(signal.SIGINT, signal.default_int_handler)
        prepare, events = program.prepare, []

        def watched(kernel):
            launch, numbers = prepare(kernel)

            def interrupted_once(*args):
                events.append("started")
                if len(events) == 1:
                    os.kill(os.getpid(), signal.SIGINT)
                launch(*args)
                events.append("finished")

            return interrupted_once, numbers

        a = np.arange(9000.0)
        np.synchronize()
        program.prepare = watched
        sums = abs(a[:, None] - a).sum(axis=1)
        try:
            np.synchronize()
        except KeyboardInterrupt:
            events.append("stopped")
        b = numpy.arange(9000.0)
        assert sums.tolist() == [abs(each - b).sum() for each in b]
        assert events == ["started", "stopped", "started", "finished"], events
        """,
        DUARRAY_NUM_THREADS="1",
    )


def test_ctrl_c_during_a_compile_reaches_python(tmp_path):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
    run_python(
        """
        import os, signal, threading
        from duarray._memory.devices import services
        from duarray_cupy import _compiler

        heard, done = [], threading.Event()
        signal.signal(signal.SIGINT, lambda *args: heard.append(None))

        def interrupt():
            while not done.wait(0.001):
                os.kill(os.getpid(), signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            for n in range(5):
                source = f'extern "C" __global__ void k(double* p) {{ p[{n}] = sin(p[9]); }}'
                before = len(heard)
                _compiler.build(source, 90, services(), lambda: [source.replace("sin", "cos")])
                assert len(heard) > before
        finally:
            done.set()
        """,
        CUPY_CACHE_DIR=str(tmp_path),
    )


def test_ctrl_c_during_another_threads_first_compile_does_not_end_the_process(tmp_path):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
    run_python(
        """
        import os, signal, time
        from concurrent.futures import ThreadPoolExecutor
        from duarray._memory.devices import services
        from duarray_cupy import _compiler

        heard = []
        signal.signal(signal.SIGINT, lambda *args: heard.append(None))
        source = 'extern "C" __global__ void k(double* p) { p[0] = sin(p[9]); }'
        job = ThreadPoolExecutor().submit(_compiler.build, source, 90, services())
        while not job.done():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.001)
        heard.clear()
        signal.raise_signal(signal.SIGINT)
        assert heard and job.result()
        """,
        CUPY_CACHE_DIR=str(tmp_path),
    )


WITH_HANDLERS_FROM_C = """
    import ctypes, faulthandler, signal, threading

    def actions():
        # The handler, the first word of the mask, and the flags. The rest is padding.
        found = []
        for number in range(1, 32):
            action = ctypes.create_string_buffer(512)
            ctypes.CDLL(None).sigaction(number, None, action)
            found.append(action.raw[:16] + action.raw[136:139])
        return found

    for number in set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP, signal.SIGURG}:
        signal.signal(number, lambda *args: None)
    faulthandler.register(signal.SIGINT, chain=True)
    faulthandler.register(signal.SIGTERM, chain=True)
    signal.siginterrupt(signal.SIGALRM, False)
    before = actions()
"""


def test_a_flush_leaves_handlers_from_c_and_their_flags(place):
    code = """
    import duarray as np
    from duarray._tape import planning

    plan, seen = planning.plan_for, []
    planning.plan_for = lambda *args: seen.append(actions()) or plan(*args)
    assert (np.arange(1000) * 2 + 1).sum() == 1000**2
    assert seen and all(each == before for each in [*seen, actions()])
    """
    run_python(WITH_HANDLERS_FROM_C + code, DUARRAY_DEVICE=place, DUARRAY_MIN_SIZE="0")


def test_a_compile_leaves_handlers_from_c_and_their_flags(tmp_path):
    pytest.importorskip("cupy", reason="needs CuPy and NVRTC, which `make test` installs on Linux")
    code = """
    from duarray._memory.devices import services
    from duarray_cupy import _compiler

    def build(name):
        _compiler.build(f'extern "C" __global__ void {name}() {{}}', 90, services())

    build("on_main")
    assert actions() == before
    other = threading.Thread(target=build, args=("on_another",))
    other.start()
    other.join()
    assert actions() == before
    """
    run_python(WITH_HANDLERS_FROM_C + code, CUPY_CACHE_DIR=str(tmp_path))
