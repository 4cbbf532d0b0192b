"""Numeric fields are deferred like other arrays, and every other way to their memory agrees."""

import copy
import ctypes
import pickle

import numpy
import pytest

from oracle import check

KIND = [("place", "f8", 3), ("mass", "f8"), ("tag", "S4"), ("count", "i4")]


def changed(np, records):
    """With work pending on each numeric field."""
    records["place"] += np.arange(records.size * 3).reshape(*records.shape, 3)
    records["place"][1:] += records["place"][:-1]
    records["mass"] = records["place"].sum(-1)
    records["count"][::2] -= 5
    return records


def write_a_record(np, r):
    before = r["mass"] * 2
    r[3] = (1, 2, 3), 4, b"ab", 5
    return before, r["mass"] + 1


def write_through_an_element(np, r):
    element = r[4]
    before = r["mass"] * 2
    element["mass"] = -1
    r["count"] += 1
    return before, r["mass"] + 1, element["count"]


def write_through_a_real_alias(np, r):
    real, mass = numpy.asarray(r), r["mass"]
    before = mass * 2
    real["mass"] = 7
    mass += 1
    return before, real["mass"].copy()


def alias_of_a_field(np, r):
    real = numpy.asarray(r["mass"])
    r["place"][1:] += r["place"][:-1]
    r[2] = r[9]
    real[5] = -3
    return real.copy(), r[5]["mass"]


def write_through_an_address(np, r):
    own = r.copy()
    address, mass = own[1:].ctypes.data, own["mass"]
    mass += 1
    before, seen = mass * 2, ctypes.string_at(address, own.itemsize)
    ctypes.memset(address, 0, own.itemsize)
    return before, seen, mass + 0


def write_through_a_buffer(np, r):
    own = r.copy()
    real, mass = numpy.ndarray(own.nbytes, "u1", own), own["mass"]
    before = mass * 2
    real[:] = 0
    return before, mass + 1


def write_through_a_slice(np, r):
    part, before = r[2:30], r["mass"] * 2
    part["mass"] *= 3
    r["mass"] += 1
    return before, part["mass"] + 0


def outlive_the_records(np, r):
    return changed(np, r.copy())["mass"] + 1


def reshape_in_place(np, r):
    mass = r["mass"]
    r.resize(4, 10)
    r["mass"] += 1
    mass *= 2
    return r["mass"] + 0, mass


def grow(np, r):
    own = changed(np, r.copy())
    own.resize(50, refcheck=False)
    return own["mass"] + 1


def sort_in_place(np, r):
    mass = r["mass"]
    mass *= -1
    r.sort(order="mass")
    return mass + 0


USES = {
    "print": lambda np, r: (repr(r), str(r[5]), r.tolist()[7][1:], r.tobytes()),
    "copy": lambda np, r: (r.copy(), copy.deepcopy(r), pickle.loads(pickle.dumps(r))),
    "several fields": lambda np, r: r[["mass", "count"]].tolist(),
    "bytes": lambda np, r: (r.view("u1") + 1, bytes(memoryview(r))),
    "join": lambda np, r: np.concatenate([r, r[r["mass"] > 50]]),
    "compare": lambda np, r: r == r[3],
    "aliasing": lambda np, r: (r["mass"].base is r, np.shares_memory(r["mass"], r)),
    "recarray": lambda np, r: r.view(np.recarray).mass.tolist(),
    **{
        use.__name__: use
        for use in (
            *(write_a_record, write_through_an_element, write_through_a_real_alias, grow),
            *(alias_of_a_field, write_through_a_slice, outlive_the_records, reshape_in_place),
            *(sort_in_place, write_through_an_address, write_through_a_buffer),
        )
    },
}


@pytest.mark.parametrize("name", USES)
def test_records_and_their_fields_agree(mode, name):
    def program(np):
        records = np.zeros(40, KIND)
        getattr(np, "prefetch", id)(records["mass"])
        return USES[name](np, changed(np, records)), changed(np, records.reshape(-1)), records

    check(program)


def test_records_that_a_real_array_holds_are_written_at_once(mode):
    def program(np):
        real = numpy.zeros(40, KIND)
        changed(np, np.asarray(real))
        return real.tobytes()

    check(program)


def test_a_field_of_read_only_records_is_read_only(mode):
    def program(np):
        records = np.zeros(40, KIND)
        records.flags.writeable = False
        records["mass"] = 1

    check(program, raises=ValueError)
