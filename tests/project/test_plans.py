"""The listing of kernels on the null device is fit for comparing two commits with diff."""

import re

from oracle import ROOT, run_python


def test_two_runs_list_the_same_kernels():
    first, second = (
        run_python(None, ROOT / "benchmarks" / "plans.py", "heat", PYTHONHASHSEED=seed).stdout
        for seed in "12"
    )
    assert first == second
    assert re.fullmatch(r"heat: [1-9]\d* kernels\n( +\d+ x over \(.*\n)+", first), first
