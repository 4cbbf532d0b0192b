"""A long run of the random programs.

    PYTHONPATH=.:backends:tests python tests/support/soak.py 50000 host sim

Every third program on a device runs under a small memory limit, and size thresholds are tiny.
Every fourth is only loops, and each plan that is used again is compared with a fresh one.
"""

import argparse
import collections
import multiprocessing
import os
import random
import sys
import traceback
import warnings

import pytest

import conftest
import programs
from fresh_plans import checking_every_hit

CHUNK = 25


def run(job):
    """Gives the reports of the programs that differ from NumPy."""
    modes, seeds = job
    warnings.simplefilter("ignore")
    for module, name, value in programs.TINY_THRESHOLDS:
        setattr(module, name, value)
    reports = []
    for seed in seeds:
        generate = programs.generate if seed % 4 else programs.generate_loops
        program = generate(random.Random(seed))
        path = random.Random(seed).choice(list(programs.HOST_PATHS.values()))
        for mode in modes:
            with conftest.running(mode), pytest.MonkeyPatch.context() as patch:
                for setting in path:
                    patch.setattr(*setting)
                place = conftest.accelerator_in_use()
                if place is not None:
                    place.limit = None if seed % 3 else 64 << seed % 11
                try:
                    with checking_every_hit():
                        programs.check_program(*program)
                except Exception:
                    reports.append(f"Seed {seed}, {mode}:\n{traceback.format_exc(-3)}")
    return len(seeds), reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, help="programs, each run in every given mode")
    parser.add_argument("modes", nargs="+", choices=list(conftest.MODES))
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    given = parser.parse_args()
    if any("cuda" in mode for mode in given.modes) and conftest.why_no_gpu():
        parser.error(conftest.why_no_gpu())
    seeds = range(given.first, given.first + given.count)
    jobs = [(given.modes, seeds[start : start + CHUNK]) for start in range(0, len(seeds), CHUNK)]
    tally = collections.Counter()
    with multiprocessing.get_context("spawn").Pool(given.jobs) as pool:
        for count, reports in pool.imap_unordered(run, jobs):
            tally.update(programs=count, differences=len(reports))
            print(*reports, sep="\n", end="", flush=True)
            if tally["programs"] % 500 == 0 or tally["programs"] == given.count:
                print(
                    "{programs} programs, {differences} differences".format_map(tally), flush=True
                )
    return bool(tally["differences"])


if __name__ == "__main__":
    sys.exit(main())
