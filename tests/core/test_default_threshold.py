"""The core at the default threshold. Each test needs a process, since the suite sets its own."""

from pathlib import Path

import pytest

from duarray._dispatch import registry, sizing
from oracle import run_python

HERE = Path(__file__).parent
COUNTS = {
    **dict.fromkeys(["operators", "ufuncs"], 4000),
    **dict.fromkeys(["overlaps", "roundings", "casts", "indexing", "functions"], 2000),
    **dict.fromkeys(["picks", "reductions", "products", "choices"], 1000),
    "pieces": 150,
}
WARM_COUNTS = {"pieces": 150, "large_casts": 100, "large_ops": 200, "replays": 150}
PENDING = "a = make('d', 70_000); b = a + 1; "
FAULTS = {
    "a target given by keyword waits for its readers": [
        PENDING + "np.copyto(dst=a[:5], src=4)",
        PENDING + "np.put(a=a, ind=[1], v=4)",
        PENDING + "np.fill_diagonal(a=a.reshape(-1, 2), val=1)",
        PENDING + "np.random.seed(1); np.random.shuffle(x=a[:9])",
    ],
    "a view that kernels cannot take waits for readers": [
        PENDING + "np.asarray(a[:9], np.dtype('f8', metadata={'unit': 'm'}))[0] = 7",
        PENDING + "np.asarray(a, ('f8', [('x', 'f8')]))[0] = 7",
    ],
    "an output may need a cast that only NumPy has": [
        "a = abs(make('d', 70_000)); c = np.zeros(70_000, 'I'); np.add(a, 1, c, casting='unsafe')",
        "a = make('D', 70_000); c = np.zeros(70_000); np.add(a, 1, c, casting='unsafe')",
    ],
    "a bool is not replayed as a bound that was left out": [
        "a = make('B', 70_000); r = np.clip(a, True, 300), np.clip(a, True, 5)",
    ],
    "where rounds a long integer once": [
        f"a = make('f', {size}); r = np.where(a > 0, a, 1), np.where(a > 0, a, 2**53 + 2**29 + 1)"
        for size in (9, 70_000)
    ],
    "a list comes out of an object array as itself": [
        "x = [1]; o = np.empty(1, object); o[0] = x; r = o.take(0) is x, o[np.array(0)] is x",
    ],
    "a third argument of maximum warns as in NumPy": [
        "a = make('d', 3); c = np.zeros(3); np.maximum(a, 1, c)",
    ],
    "an open slice reaches the end of the longest axis": [
        "x = np.broadcast_to(np.ones(1, 'b'), 2**62 + 9); r = x[3:].shape, x[::-1].shape",
    ],
    "an iterator stays exhausted": [
        "a = make('d', 4); i = iter(a); list(i); a.resize(9, refcheck=False); r = list(i)",
    ],
    "an argument's class is not asked of the argument": [
        "x = []; kind = property(lambda self: x.clear() or bytes); "
        "x += [type('Odd', (), {'__class__': kind})()] + [1.0] * 100_000; r = np.array(x).shape",
    ],
    "complex products round as NumPy's do for these strides": [
        "a = make('F', 40); np.multiply(a[33:38], a[29:34], out=a[28:33])",
        "a = make('F', 1, 3)[::-1]; r = abs(a)",
        "a = make('D', (), 1); a *= make('D', (), 2)",
        # NumPy's first call for a type of scalar takes another path than its later ones.
        "x = make('D', 1, 17, True)[0]; np.square(x); r = np.square(x)",
    ],
    "strides can be set within the buffer": [
        "a = make('d', 6); b = a[1:4]; b.strides = (16,); b += 1",
        "a = make('d', 70_000) + 1; b = a * 2; a.strides = (0,); a[0] = 3",
    ],
    "an array that kernels can no longer take is still freed": [
        f"import weakref; x = np.ones(4); {change}; w = weakref.ref(x); del x; r = w() is None"
        for change in ("x.dtype = 'S8'", "x.setflags(align=False)")
    ],
    "view has help": ["r = np.ones(1).view.__doc__"],
}


@pytest.mark.parametrize("name", COUNTS)
def test_programs_agree_with_numpy(name):
    run_python(None, HERE / "small_programs.py", name, COUNTS[name], 0)


@pytest.mark.parametrize("name", WARM_COUNTS)
def test_programs_agree_once_our_functions_have_loaded(name):
    run_python(None, HERE / "small_programs.py", name, WARM_COUNTS[name], 0, "warm")


@pytest.mark.parametrize("name", FAULTS)
def test_corner(name):
    code = """
        import sys
        from differences import compare, warm_up
        compare(sys.argv[1:], most_errors=0)
        warm_up()
        compare(sys.argv[1:], most_errors=0)
    """
    run_python(code, *FAULTS[name], PYTHONPATH=HERE)


def test_wrong_arguments_raise_as_in_numpy():
    run_python(None, HERE / "wrong_arguments.py")


def test_long_loops_leak_nothing():
    run_python(None, HERE / "long_loops.py")


def test_a_warning_may_take_away_the_element_being_stored():
    run_python("""
        import warnings
        import duarray as np
        a = np.zeros(10**7, "f")
        warnings.showwarning = lambda *details: a.resize(1, refcheck=False)
        a[-1] = 1e300
        assert a.tolist() == [0]
    """)


def test_threads_work_on_their_own_pieces_of_one_array():
    run_python("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import numpy
        import duarray

        def work(np, row):
            seen = []
            for turn in range(120):
                row += 1
                before = row * 2
                row[turn] = 5
                row[:9000] -= row[9000:18_000] // 2
                row[[1, 2]] = turn
                np.copyto(row[3:6], row[turn])
                if turn % 7 == 0:
                    numpy.asarray(row)[7] = turn
                seen.append((before[:130].sum(), row[:130].sum()))
            return seen, row.sum()

        def run(np):
            rows = np.zeros((4, 70_000), int)
            with ThreadPoolExecutor(4) as pool:
                return list(pool.map(work, [np] * 4, rows))

        sys.setswitchinterval(1e-5)
        assert run(duarray) == run(numpy)
    """)


def test_every_implementation_has_a_rule_and_no_other_name_has():
    assert set(sizing.IMPLEMENTED) == set(registry.load_all())


def test_a_division_of_integers_warns_at_its_statement():
    code = """
        import warnings, duarray as np
        x = np.ones(10_000, int)
        with warnings.catch_warnings(record=True, action="always") as caught:
            quotient = x // 0
            x %= 0
        print(len(caught))
    """
    assert run_python(code).stdout == "2\n"
