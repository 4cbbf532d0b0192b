"""duarrays as Dask's chunks, in this process and on a cluster of worker processes."""

import os
import signal

import numpy
import pytest

import duarray
from oracle import ROOT, assert_same_values, run_python

dask = pytest.importorskip("dask")
distributed = pytest.importorskip("distributed")

import dask.array as da  # noqa: E402
from dask.sizeof import sizeof  # noqa: E402
from dask.tokenize import tokenize  # noqa: E402
from distributed.protocol import deserialize, serialize  # noqa: E402

VALUES = numpy.random.default_rng(0).normal(size=(24, 18))
PROGRAMS = {
    "arithmetic": lambda x: da.sqrt(abs(x)) * 2 + x[::-1],
    "sum": lambda x: x.sum(axis=0),
    "mean": lambda x: x - x.mean(axis=1, keepdims=True),
    "std": lambda x: x / x.std(),
    "nanmean": lambda x: da.nanmean(da.where(x > 1, numpy.nan, x), axis=0),
    "argmax": lambda x: x.argmax(axis=1),
    "cumsum": lambda x: x.cumsum(axis=0),
    "matmul": lambda x: x @ x.T,
    "tensordot": lambda x: da.tensordot(x, x, (0, 0)),
    "einsum": lambda x: da.einsum("ij,kj->ik", x, x),
    "rechunk": lambda x: x.rechunk((5, 18)).reshape(-1),
    "stack": lambda x: da.stack([x, da.ones_like(x)]).T,
    "concatenate": lambda x: da.concatenate([x, x * 2], axis=1),
    "take": lambda x: x[[20, 3, 3, 11]],
    "mask": lambda x: x[:, 0][x[:, 1] > 0],
    "overlap": lambda x: x.map_overlap(lambda c: c - numpy.roll(c, 1, 0), 1, boundary="periodic"),
    "pad": lambda x: da.pad(x, 2, "reflect"),
    "histogram": lambda x: da.histogram(x, 9, (-3, 3))[0],
    "percentile": lambda x: da.percentile(x[:, 0], [25, 50]),
    "topk": lambda x: x.topk(3),
    "fft": lambda x: da.fft.fft(x.rechunk((12, 18))),
    "svd": lambda x: da.linalg.svd(x.rechunk((12, 18)))[1],
    "an array as operand": lambda x: x[0].compute() * x + x[1].compute(),
}
DESCRIBED_AS_NUMPY = ("argmax", "mask", "histogram", "fft")  # by Dask, whatever the chunks are


def chunk_types(x):
    return {type(chunk) for chunk in dask.compute(*x.to_delayed().ravel())}


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_gives_numpys_result_in_our_chunks(backend, name):
    with dask.config.set(scheduler="synchronous"):
        got, want = (
            PROGRAMS[name](da.from_array(np.array(VALUES), (12, 9))) for np in (duarray, numpy)
        )
        assert chunk_types(got) == {duarray.duarray}
        assert type(got._meta) is duarray.duarray or name in DESCRIBED_AS_NUMPY
        assert_same_values(duarray.asnumpy(got.compute()), want.compute(), rtol=1e-12)


CREATIONS = {
    "ones": lambda: da.ones((6, 8), chunks=4),
    "zeros": lambda: da.zeros(20, chunks=9, dtype="i2"),
    "full": lambda: da.full((6, 8), 2.5, chunks=4),
    "arange": lambda: da.arange(3, 60, 2, chunks=10),
    "generator": lambda: da.random.default_rng(1).random((6, 8), chunks=4),
    "normal": lambda: da.random.default_rng(1).normal(size=30, chunks=10),
    "RandomState": lambda: da.random.RandomState(1).randint(0, 9, 30, chunks=10),
}


@pytest.mark.parametrize("name", CREATIONS)
def test_the_backend_creates_our_chunks(host, name):
    with dask.config.set({"array.backend": "duarray"}):
        got = CREATIONS[name]()
    assert {type(got._meta), *chunk_types(got)} == {duarray.duarray}
    assert_same_values(duarray.asnumpy(got.compute()), CREATIONS[name]().compute())


def test_converting_between_backends(host):
    ours = da.from_array(VALUES, 12).to_backend("duarray")
    assert chunk_types(ours) == {duarray.duarray} and ours.to_backend("duarray") is ours
    back = ours.to_backend("numpy")
    assert chunk_types(back) == {numpy.ndarray}
    assert_same_values(back.compute(), VALUES)


def test_work_inside_a_chunk_fuses(device):
    x = da.from_array(duarray.array(VALUES), (12, 18)).persist(scheduler="synchronous")
    y = da.sqrt(x * x + 1) * 3 - x
    with duarray.profile() as p:
        y = y.persist(scheduler="synchronous")
    assert 0 < p.kernels <= y.npartitions and p.bytes_to_host == 0


def test_a_token_follows_the_values(backend):
    x = duarray.array(VALUES[:18])
    assert tokenize(x + 0) == tokenize(x) != tokenize(VALUES[:18])
    tokens = [tokenize(each) for each in (x, x.T, x.ravel(), x.view("i8"))]
    x[3, 3] = 7
    assert len({*tokens, tokenize(x)}) == 5


def test_sizes_are_those_of_the_data(device):
    x = duarray.array(VALUES) + 1
    with duarray.profile() as p:
        assert sizeof(x) == VALUES.nbytes and sizeof(x[:2]) == VALUES[:2].nbytes
        assert sizeof(duarray.broadcast_to(x, (100, 24, 18))) == VALUES.nbytes
    assert p.bytes_to_host == 0


SENT = {
    "packed": lambda np: np.array(VALUES) * 2,
    "transposed": lambda np: np.array(VALUES).T,
    "strided": lambda np: np.array(VALUES)[::-2, 1::3],
    "broadcast": lambda np: np.broadcast_to(np.arange(9), (5, 9)),
    "0-d": lambda np: np.array(1j),
    "empty": lambda np: np.zeros((0, 3), "f2"),
    "dates": lambda np: np.arange(9).astype("M8[D]"),
    "objects": lambda np: np.array([None, "a", 1]),
}


@pytest.mark.parametrize("wire", [bytes, bytearray, memoryview])
@pytest.mark.parametrize("name", SENT)
def test_a_chunk_survives_serialization(backend, name, wire):
    sent, want = SENT[name](duarray), SENT[name](numpy)
    header, frames = serialize(sent, serializers=["dask"], on_error="raise")
    got = deserialize(header, list(map(wire, frames)))
    assert type(got) is duarray.duarray and got.device == sent.device
    assert got.flags.writeable == want.flags.writeable and not duarray.shares_memory(got, sent)
    assert_same_values(duarray.asnumpy(got), want)


def test_neither_side_copies_and_a_received_chunk_fuses(host):
    sent = duarray.array(VALUES) * 2
    header, (frame,) = serialize(sent, serializers=["dask"])
    assert numpy.shares_memory(numpy.asarray(frame), numpy.asarray(sent))
    arrived = bytearray(frame)
    got = deserialize(header, [arrived])
    with duarray.profile() as p:
        result = (got + 1) * got
    assert p.kernels == 1 and numpy.shares_memory(numpy.frombuffer(arrived), numpy.asarray(got))
    assert_same_values(duarray.asnumpy(result), (VALUES * 2 + 1) * (VALUES * 2))


def test_a_chunk_from_a_device_that_is_not_here_lands_on_the_default(host):
    header, frames = serialize(duarray.array(VALUES, device="sim:1"), serializers=["dask"])
    assert deserialize(header, frames).device == "sim:1"
    header["sub-header"]["device"] = "sim:7"
    assert deserialize(header, frames).device == "auto"


@pytest.mark.parametrize("imports", ["duarray, distributed", "distributed, duarray"])
def test_the_order_of_imports_does_not_matter(imports):
    code = f"""
        import {imports}, dask.array as da
        x = duarray.ones(3)
        print(distributed.protocol.serialize(x)[0]["serializer"], (x + da.ones(3)).sum().compute())
    """
    done = run_python(code)
    assert (done.stdout, done.stderr) == ("dask 6.0\n", "")


@pytest.fixture
def client(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "backends")]))
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": str(tmp_path)}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def test_a_cluster_keeps_our_chunks_and_survives_the_loss_of_a_worker(client):
    def start():
        return da.random.default_rng(0).random((400, 400), chunks=100)

    def finish(x):
        return da.sin(x + x.T) @ (x - x.mean(axis=0))

    # This is the first that the workers hear of duarray.
    scattered = client.scatter(duarray.array(VALUES), broadcast=True)
    assert client.submit(lambda x: type(x).__name__, scattered).result() == "duarray"
    del scattered
    with dask.config.set({"array.backend": "duarray"}):
        x = start().persist()
    distributed.wait(x)
    holder = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
    os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
    result = finish(x).persist()
    distributed.wait(result)
    assert holder not in client.has_what()
    chunks = distributed.futures_of(x) + distributed.futures_of(result)
    assert set(client.gather(client.map(lambda c: type(c).__name__, chunks))) == {"duarray"}
    got = result.compute()
    assert type(got) is duarray.duarray
    assert_same_values(duarray.asnumpy(got), finish(start()).compute(scheduler="sync"), rtol=1e-12)
