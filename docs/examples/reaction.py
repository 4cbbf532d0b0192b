"""Grow a Turing pattern: the Gray-Scott equations on a periodic grid, by explicit Euler steps."""

import argparse

from matplotlib.figure import Figure

import duarray as np

FEED, KILL = 0.037, 0.06
SPREAD_U, SPREAD_V = 0.2, 0.1


def laplacian(z):
    return np.roll(z, 1, 0) + np.roll(z, -1, 0) + np.roll(z, 1, 1) + np.roll(z, -1, 1) - 4 * z


def seeded(size):
    """Substance `u` everywhere, but for scattered squares that hold `v` too."""
    coarse = np.random.default_rng(0).random((size // 8 + 1,) * 2) < 0.05
    spots = coarse.repeat(8, 0).repeat(8, 1)[:size, :size].astype(np.float32)
    return 1 - 0.5 * spots, 0.25 * spots


def evolve(u, v, steps):
    for _ in range(steps):
        reaction = u * v * v
        u = u + SPREAD_U * laplacian(u) - reaction + FEED * (1 - u)
        v = v + SPREAD_V * laplacian(v) + reaction - (FEED + KILL) * v
    return u, v


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512)
    parser.add_argument("--steps", type=int, default=1500, help="between two pictures")
    parser.add_argument("--output", default="reaction.png")
    options = parser.parse_args()
    u, v = seeded(options.size)
    figure = Figure((12, 4.3), layout="constrained")
    for stage, axes in enumerate(figure.subplots(1, 3), 1):
        u, v = evolve(u, v, options.steps)
        title = f"step {stage * options.steps}: v covers {np.mean(v > 0.2):.1%}"
        print(title)
        axes.imshow(v, cmap="magma")
        axes.set(title=title, xticks=[], yticks=[])
    figure.savefig(options.output)
    print(f"Wrote {options.output}")


if __name__ == "__main__":
    main()
