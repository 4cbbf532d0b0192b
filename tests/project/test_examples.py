"""The examples print what they print with NumPy for their import."""

import functools
import os
import re

import numpy
import pytest

import duarray
import resnet
from oracle import ROOT, assert_same_values, run_python

EXAMPLES = ROOT / "docs" / "examples"


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def printed(name, np, arguments, capsys, monkeypatch):
    source = (EXAMPLES / name).read_text("utf-8")
    assert source.count("duarray") == 1
    monkeypatch.setattr("sys.argv", [name, *arguments])
    code = compile(source.replace("duarray", np.__name__), name, "exec")
    exec(code, {"__name__": "__main__"})
    return capsys.readouterr().out


def test_reaction(backend, capsys, monkeypatch):
    pytest.importorskip("matplotlib")
    from PIL import Image

    results = []
    for np in (duarray, numpy):
        text = printed("reaction.py", np, ["--size=64", "--steps=40"], capsys, monkeypatch)
        with Image.open("reaction.png") as picture:
            results.append((text, picture.tobytes()))
    assert results[0] == results[1] and "covers 0.0%" not in text


def test_digits(backend, capsys, monkeypatch):
    pytest.importorskip("sklearn")
    arguments = ["--width=32", "--steps=50"]
    got, want = (
        printed("digits.py", np, arguments, capsys, monkeypatch) for np in (duarray, numpy)
    )
    assert got == want and float(re.search(r"([\d.]+)% right", got)[1]) > 90


def test_option_prices_beyond_one_workers_memory():
    pytest.importorskip("distributed")
    path = EXAMPLES / "option_prices.py"
    # A CUDA context alone would fill a worker this small.
    done = run_python(None, path, "--memory-limit=500MiB", "--size=512MiB", DUARRAY_BACKEND="numpy")
    first, *lines = done.stdout.splitlines()
    assert first == "4,194,304 paths take 512.00 MiB, and each worker may use 500.00 MiB"
    names = {"__name__": "example"}
    exec(path.read_text("utf-8").replace("duarray", "numpy"), names)
    chunks = (names["simulate"]((block, 0)) for block in range(64))
    values = numpy.concatenate([[chunk.mean(axis=1), chunk.max(axis=1)] for chunk in chunks], 1)
    want = [numpy.maximum(row - strike, 0).mean() for row in values for strike in names["STRIKES"]]
    assert [float(line.split()[-1]) for line in lines] == pytest.approx(want, abs=6e-4)


@functools.cache
def network():
    """Photographs, the pretrained weights, and NumPy's answer."""
    for needed in ("safetensors", "sklearn", "huggingface_hub"):
        pytest.importorskip(needed)
    example = resnet.example(numpy)
    images, weights = resnet.photographs(2), example.read_weights(WEIGHTS)
    return images, weights, example.classify(images, weights)


WEIGHTS = os.environ.get("RESNET18_WEIGHTS") and os.path.abspath(os.environ["RESNET18_WEIGHTS"])


def test_the_network_stays_on_the_device_and_finds_numpys_classes(device):
    images, weights, want = network()
    run = resnet.with_duarray(images, weights, device)
    with duarray.profile() as p:
        got = run()
    assert p.fallbacks == {} and p.bytes_to_host == got.nbytes
    assert numpy.argsort(-got)[:, :5].tolist() == numpy.argsort(-want)[:, :5].tolist()
    assert_same_values(got, want, rtol=1e-4)


def test_the_network_sees_a_tower(capsys, monkeypatch):
    want = numpy.argsort(-network()[2][0])[:5].tolist()
    text = printed(
        "resnet.py", duarray, ["--weights", WEIGHTS] if WEIGHTS else [], capsys, monkeypatch
    )
    assert [int(line.split()[1]) for line in text.splitlines()[1:]] == want
    assert {442, 483, 698} <= set(want)  # bell cote, castle and palace
    assert WEIGHTS or "palace" in text


def test_the_network_names_a_missing_picture():
    network()
    done = run_python(None, EXAMPLES / "resnet.py", "absent.jpg", check=False)
    assert done.returncode == 1 and done.stderr.count("\n") == 1 and "absent.jpg" in done.stderr
