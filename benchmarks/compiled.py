"""One step of each workload in its best ordinary `jax.jit` and `torch.compile` form.

A step takes the state tuple and returns the next one, in the dtypes that NumPy keeps. Inputs that
a step only reads are not returned through the compiler, which would copy them.
"""

import functools
from collections.abc import Callable

from workloads import WORKLOADS, State

# How many leading arrays of the state each step hands back unchanged, and how many trailing ones.
UNCHANGED = {
    "black_scholes": (3, 0),
    "norm_softmax": (0, 1),
    "nbody": (0, 1),
    "kmeans": (1, 0),
    "mandelbrot": (2, 0),
    "logistic_adam": (2, 0),
}


def jax_step(name: str) -> Callable[[State], State]:
    """Call this before making any JAX array: it switches float64 on."""
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")
    if name == "heat":
        # Donating the array that the step overwrites lets XLA update it in place.
        update = jax.jit(_jax_heat, donate_argnums=1)
        return lambda state: (update(*state), state[0])
    step = JAX_REWRITES.get(name, WORKLOADS[name].step)
    return _compiled(name, functools.partial(step, jax.numpy), jax.jit)


def torch_step(name: str) -> Callable[[State], State]:
    import torch

    step = TORCH_REWRITES.get(name, WORKLOADS[name].step)
    compiler = functools.partial(torch.compile, fullgraph=True, dynamic=False)
    return _compiled(name, functools.partial(step, torch), compiler)


def _compiled(name, step, compiler):
    leading, trailing = UNCHANGED.get(name, (0, 0))

    def changed(*state):
        return step(*state)[leading : len(state) - trailing]

    # Dynamo caches by code object and gives up after a few variants, so each step gets its own.
    changed.__code__ = changed.__code__.replace(co_name=name)
    function = compiler(changed)
    return lambda state: (*state[:leading], *function(*state), *state[len(state) - trailing :])


def _jax_heat(u, v):
    neighbours = u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2]
    return v.at[1:-1, 1:-1].set(u[1:-1, 1:-1] + 0.2 * (neighbours - 4 * u[1:-1, 1:-1]))


def _jax_conjugate_gradient(jnp, x, r, p):
    ap = 2.001 * p - jnp.pad(p[:-1], (1, 0)) - jnp.pad(p[1:], (0, 1))
    rr = jnp.dot(r, r)
    alpha = rr / jnp.dot(p, ap)
    r = r - alpha * ap
    return x + alpha * p, r, r + jnp.dot(r, r) / rr * p


def _jax_histogram_equalize(jnp, image):
    # JAX would weigh bytes in float32, and `bincount` needs a static length under `jit`.
    rgb = image.astype(jnp.float64)
    grey = (0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]).astype(jnp.int32)
    cdf = jnp.cumsum(jnp.bincount(grey.ravel(), length=256)) / grey.size
    gain = cdf[grey] * 255 / jnp.maximum(grey, 1)
    return (jnp.clip(rgb * gain[..., None], 0, 255).astype(jnp.uint8),)


def _torch_norm_softmax(torch, x, gain):
    centred = x - x.mean(dim=1, keepdim=True)
    scaled = gain * centred / torch.sqrt((centred**2).mean(dim=1, keepdim=True) + 1e-5)
    return torch.softmax(scaled, dim=1), gain


def _torch_kmeans(torch, points, centres):
    label = ((points[:, None, :] - centres[None, :, :]) ** 2).sum(dim=2).argmin(dim=1)
    member = (label[:, None] == torch.arange(len(centres), device=label.device)).to(points.dtype)
    return points, member.T @ points / member.sum(dim=0).clamp(min=1)[:, None]


def _torch_conjugate_gradient(torch, x, r, p):
    # Unlike `torch.dot`, a product and a sum fuse with the work around them.
    pad = torch.nn.functional.pad
    ap = 2.001 * p - pad(p[:-1], (1, 0)) - pad(p[1:], (0, 1))
    rr = (r * r).sum()
    alpha = rr / (p * ap).sum()
    r = r - alpha * ap
    return x + alpha * p, r, r + (r * r).sum() / rr * p


def _torch_histogram_equalize(torch, image):
    # PyTorch would weigh bytes in float32, and `bincount` has a data-dependent shape.
    rgb = image.double()
    grey = (0.299 * rgb[..., 0] + 0.587 * rgb[..., 1] + 0.114 * rgb[..., 2]).int()
    cdf = torch.histc(grey.double(), bins=256, min=0, max=256).cumsum(0) / grey.numel()
    gain = cdf[grey] * 255 / grey.clamp(min=1)
    return ((rgb * gain[..., None]).clamp(0, 255).to(torch.uint8),)


JAX_REWRITES = {
    "conjugate_gradient": _jax_conjugate_gradient,
    "histogram_equalize": _jax_histogram_equalize,
}
TORCH_REWRITES = {
    "norm_softmax": _torch_norm_softmax,
    "kmeans": _torch_kmeans,
    "conjugate_gradient": _torch_conjugate_gradient,
    "histogram_equalize": _torch_histogram_equalize,
}
