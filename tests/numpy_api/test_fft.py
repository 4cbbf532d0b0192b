"""Fourier transforms."""

import warnings

import numpy
import pytest

import duarray
from duarray import _threads
from duarray._settings import settings
from matrices import LAYOUTS, operand, tolerance
from oracle import check, may_raise, run_python

KINDS = ["fft", "ifft", "rfft", "irfft"]


@pytest.fixture
def device_or_cores(backend, monkeypatch):
    """On a device a fallback is an error, and the host has several threads."""
    monkeypatch.setattr(settings, "fallback", "raise")
    monkeypatch.setattr(settings, "threads", 3)


def check_transform(name, shape, dtype=None, layout="C", raises=None, **options):
    dtype = dtype or ("d" if name.startswith(("r", "ih")) else "D")

    def program(np):
        a = operand(np, shape, dtype, layout)
        return getattr(np.fft, name)(a, **options), a

    check(program, rtol=tolerance(dtype, "d"), raises=raises)


@pytest.mark.parametrize("name", [*KINDS, "hfft", "ihfft"])
def test_one_axis(device_or_cores, name):
    for n in (None, 1, 2, 7, 16):
        check_transform(name, (3, 10), n=n)
    check_transform(name, (3, 10), n=0, raises=ValueError)
    for norm in ("ortho", "forward"):
        check_transform(name, (10, 3), axis=0, norm=norm)
    check_transform(name, (10, 3), axis=0, norm="sideways", raises=ValueError)
    for layout in LAYOUTS:
        check_transform(name, (3, 10), layout=layout)
    check_transform(name, (10,), layout="sliced")
    check_transform(name, (), raises=IndexError)
    check_transform(name, (0, 4))
    check_transform(name, (4, 0), raises=ValueError)
    check_transform(name, (9, 1), raises=ValueError if name in ("irfft", "hfft") else None)


@pytest.mark.parametrize("name", KINDS)
@pytest.mark.parametrize("dtype", "?lefF")
def test_dtypes(device_or_cores, name, dtype):
    error = TypeError if (name, dtype) == ("rfft", "F") else None
    check_transform(name, (3, 10), dtype, norm="ortho", raises=error)
    check_transform(f"{name}2", (3, 10), dtype, raises=error)


@pytest.mark.parametrize("name", KINDS)
def test_several_axes(device_or_cores, name):
    for options in (
        {},
        {"axes": (2, 0), "norm": "ortho"},
        {"axes": (0, 1), "s": (5, 3), "norm": "forward"},
        {"axes": (1, 2), "s": (-1, 8)},
        {"axes": (1, 1)},
        {"axes": (), "raises": IndexError if "rfft" in name else None},
        {"axes": (0, 3), "raises": IndexError},
        {"s": (3, 4)},
    ):
        check_transform(f"{name}n", (4, 5, 6), **options)
    check_transform(f"{name}n", (2, 3, 2, 4))
    check_transform(f"{name}2", (4, 5, 6), layout="F")
    check_transform(f"{name}2", (1, 12))


def test_irfft_ignores_impossible_imaginary_parts(device):
    for n in (4096, 1022, 1021):
        check_transform("irfft", (2, n // 2 + 1), "F", n=n)


@pytest.mark.parametrize("name", ["fft", "ifft2", "fftn", "irfftn", "ihfft"])
def test_out(device_or_cores, name):
    fitting = {"irfftn": ((4, 10), "d"), "ihfft": ((4, 4), "D")}.get(name, ((4, 6), "D"))

    def program(np, shape, dtype):
        out = operand(np, shape, dtype, "F")
        return getattr(np.fft, name)(operand(np, (4, 6)), out=out) is out, out

    with may_raise(ValueError, TypeError, at_most=0.7) as errors:  # NumPy's `ifft2` ignores `out`
        check(lambda np: program(np, *fitting), rtol=1e-12, raises=errors)
        check(lambda np: program(np, (4, 5), fitting[1]), rtol=1e-12, raises=errors)
        check(lambda np: program(np, fitting[0], "l"), rtol=1e-12, raises=errors)


def test_shifts_and_frequencies(device):
    for name in ("fftshift", "ifftshift"):
        check_transform(name, (5, 6))
        check_transform(name, (5, 6), axes=0)
    for n in (1, 9, 12):
        check(lambda np, n=n: (np.fft.fftfreq(n, 0.1), np.fft.rfftfreq(n, d=3)))
    check(lambda np: np.fft.fftfreq(2.0), raises=ValueError)
    check(lambda np: np.fft.rfftfreq(2.0), raises=ValueError)


def test_a_round_trip_stays_on_the_device(device):
    a = operand(duarray, (8, 12))
    with duarray.profile() as seen:
        back = duarray.fft.irfft2(duarray.fft.rfft2(a))
    assert (seen.bytes_to_host, back.device) == (0, a.device)


def test_transforms_agree_wherever_they_run(mode):
    check_transform("irfft2", (6, 5))
    check_transform("fft", (40,), "f")


def test_importing_loads_neither_fft_nor_random():
    code = "import sys, duarray; print({'numpy.fft', 'numpy.random'} & set(sys.modules))"
    assert run_python(code).stdout.strip() == "set()"


@pytest.mark.parametrize(
    "sizes", [(6, 8), (5, 7), (1, 4), (4, 1), (3, 2), (4, 3, 6), (2, 5, 3)], ids=str
)
def test_an_inverse_real_transform_of_a_spectrum_that_no_real_signal_has(device, sizes):
    shape = (2, *sizes[:-1], sizes[-1] // 2 + 1)
    spectra = numpy.random.default_rng(0).random((*shape, 2)).view(complex)[..., 0].copy()

    def program(np):
        given = np.array(spectra)
        return np.fft.irfftn(given, sizes, range(1, len(shape))) + 1, given

    check(program, rtol=1e-12)


@pytest.mark.parametrize("name", KINDS)
def test_the_host_shares_rows_among_its_threads(host, name, monkeypatch):
    counts, together = [], _threads.run_together
    monkeypatch.setattr(settings, "threads", 3)
    values = numpy.random.default_rng(0).random((40, 50))
    x = duarray.array(values)
    monkeypatch.setattr(
        _threads, "run_together", lambda work, n: (counts.append(n), together(work, n))
    )
    got = getattr(duarray.fft, f"{name}2")(x)
    assert counts == [6, 6]
    assert numpy.allclose(got, getattr(numpy.fft, f"{name}2")(values), rtol=0, atol=1e-12)


def test_the_hosts_threads_follow_errstate(host, monkeypatch):
    monkeypatch.setattr(settings, "threads", 3)
    x = duarray.full((400, 512), 1e308)
    with numpy.errstate(all="ignore"), warnings.catch_warnings(action="error"):
        assert not numpy.isfinite(duarray.fft.rfft(x)[:, 0]).any()
    with numpy.errstate(all="raise"), pytest.raises(FloatingPointError):
        duarray.fft.rfft(x)
