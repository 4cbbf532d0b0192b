"""A name has one implementation, and only a call that cannot start is passed on to NumPy."""

import pytest

import duarray
from duarray._dispatch import registry


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    duarray.ones(1)  # the real one is filled on first use
    monkeypatch.setattr(registry, "IMPLEMENTATIONS", {})


def call(*args, **kwargs):
    return registry.dispatch(lambda *args, **kwargs: "NumPy's", "f", args, kwargs)


@pytest.mark.parametrize("replayed", [0, 2])
@pytest.mark.parametrize(
    "text", ["f() got an unexpected keyword argument 'y'", "f() missing 1 required argument", ""]
)
def test_a_type_error_within_an_implementation_propagates(host, text, replayed):
    error, calls = TypeError(text), []

    @registry.implements("f", replayed=replayed)
    def f(x):
        calls.append(x)
        raise error

    with pytest.raises(TypeError) as caught:
        call(duarray.ones(20))
    assert (caught.value, len(calls)) == (error, 1)


@pytest.mark.parametrize("replayed", [0, 2])
def test_arguments_that_do_not_bind_are_left_to_numpy(host, replayed):
    registry.implements("f", replayed=replayed)(lambda x: "ours")
    x = duarray.ones(20)
    assert [call(x), call(x, 1), call(x, y=1), call(x, x=x)] == ["ours"] + ["NumPy's"] * 3


def test_a_name_cannot_be_registered_twice(host):
    registry.implements("f")(lambda x: "first")
    with pytest.raises(ValueError, match="f already has an implementation"):
        registry.implements("g", "f")(lambda x: "second")
    assert call(duarray.ones(20)) == "first"
