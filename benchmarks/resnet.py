"""ResNet-18 on a batch of photographs: the example's code under duarray and CuPy, beside cuDNN.

Usage: resnet.py [WEIGHTS]. The weights are a safetensors file, named here or in RESNET18_WEIGHTS;
without either they are downloaded. Inputs are on the GPU, and all arithmetic is full float32.
"""

from __future__ import annotations

import argparse
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy

import duarray
from timing import median_seconds

EXAMPLE = Path(__file__).parent.parent / "docs" / "examples" / "resnet.py"


def example(np: ModuleType) -> Any:
    """The example, as if it had imported `np`."""
    spec = importlib.util.spec_from_file_location("resnet_example", EXAMPLE)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.np = np
    return module


def photographs(count: int) -> Any:
    picture = example(numpy).read_picture()
    return numpy.stack([numpy.roll(picture, shift, axis=1) for shift in range(count)])


def with_duarray(images: Any, weights: dict[str, Any], device: str) -> Callable[[], Any]:
    classify, x = example(duarray).classify, duarray.array(images, device=device)
    ours = {name: duarray.array(value, device=device) for name, value in weights.items()}
    return lambda: duarray.asnumpy(classify(x, ours))


def with_cupy(images: Any, weights: dict[str, Any]) -> Callable[[], Any]:
    import cupy

    classify, x = example(cupy).classify, cupy.array(images)
    theirs = {name: cupy.array(value) for name, value in weights.items()}
    return lambda: classify(x, theirs).get()


def with_cudnn(images: Any, weights: dict[str, Any]) -> Callable[[], Any]:
    import torch
    import torchvision

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
    network = torchvision.models.resnet18().eval()
    state = {name: torch.from_numpy(value) for name, value in weights.items() if value.ndim}
    network.load_state_dict(
        {k: v.permute(3, 2, 0, 1) if v.ndim == 4 else v for k, v in state.items()}
    )
    network.cuda().requires_grad_(False)
    x = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous().cuda()
    return lambda: network(x).softmax(1).cpu().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", nargs="?", default=os.environ.get("RESNET18_WEIGHTS"))
    parser.add_argument("--batch", type=int, default=64)
    options = parser.parse_args()
    images, weights = photographs(options.batch), example(numpy).read_weights(options.weights)
    want = example(numpy).classify(images[:2], weights)
    runs = {
        "duarray": with_duarray(images, weights, "cuda"),
        "duarray, auto": with_duarray(images, weights, "auto"),
        "CuPy": with_cupy(images, weights),
        "PyTorch, cuDNN": with_cudnn(images, weights),
    }
    print(f"| Batch of {options.batch} | ms | Times duarray's | Largest error | NumPy's top five |")
    print("|---|---|---|---|---|")
    seconds: dict[str, float] = {}
    for name, run in runs.items():
        for _ in range(3):
            got = run()[:2]
        seconds[name] = median_seconds(run, 15)
        same = numpy.array_equal(numpy.argsort(-got)[:, :5], numpy.argsort(-want)[:, :5])
        print(
            f"| {name} | {1e3 * seconds[name]:.2f} | {seconds[name] / seconds['duarray']:.2f} "
            f"| {abs(got - want).max():.1e} | {'yes' if same else 'no'} |",
            flush=True,
        )
    with duarray.profile() as p:
        runs["duarray"]()
    print(f"\n{p}")


if __name__ == "__main__":
    main()
