"""Ten more ordinary NumPy programs, from fields that workloads.py leaves out.

The conventions are the same. The planner has been tuned on some of these too.
"""

import numpy

from workloads import Workload


def wave_3d(np, previous, current):
    """Leapfrog steps of the wave equation, with a seven-point stencil."""
    centre = current[1:-1, 1:-1, 1:-1]
    laplacian = (
        current[2:, 1:-1, 1:-1]
        + current[:-2, 1:-1, 1:-1]
        + current[1:-1, 2:, 1:-1]
        + current[1:-1, :-2, 1:-1]
        + current[1:-1, 1:-1, 2:]
        + current[1:-1, 1:-1, :-2]
        - 6 * centre
    )
    previous[1:-1, 1:-1, 1:-1] = 2 * centre - previous[1:-1, 1:-1, 1:-1] + 0.1 * laplacian
    return current, previous


DIRECTIONS = [(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (-1, -1), (1, -1)]
WEIGHTS = [4 / 9] + [1 / 9] * 4 + [1 / 36] * 4


def lattice_fluid(np, f):
    """A D2Q9 lattice Boltzmann fluid on a torus: collide, then stream."""
    density = f.sum(axis=0)
    ux = (f[1] + f[5] + f[8] - f[3] - f[6] - f[7]) / density
    uy = (f[2] + f[5] + f[6] - f[4] - f[7] - f[8]) / density
    speed_squared = ux**2 + uy**2
    for i, ((cx, cy), weight) in enumerate(zip(DIRECTIONS, WEIGHTS, strict=True)):
        along = cx * ux + cy * uy
        equilibrium = weight * density * (1 + 3 * along + 4.5 * along**2 - 1.5 * speed_squared)
        f[i] = np.roll(f[i] + 1.2 * (equilibrium - f[i]), (cy, cx), axis=(0, 1))
    return (f,)


def sparse_power(np, columns, values, x):
    """Power iteration on a sparse matrix with 16 entries in each row."""
    y = (values * x[columns]).sum(axis=1)
    return columns, values, y / np.linalg.norm(y)


def spectral_phases(np, c, k_squared):
    """Cahn-Hilliard phase separation, semi-implicit in Fourier space."""
    potential = np.fft.rfft2(c * (c * c - 1))
    spectrum = (np.fft.rfft2(c) - 0.1 * k_squared * potential) / (1 + 0.05 * k_squared**2)
    return np.fft.irfft2(spectrum), k_squared


def neural_network(np, x, labels, w1, b1, w2, b2):
    """One step of gradient descent on a two-layer classifier, in float32."""
    hidden = np.maximum(x @ w1 + b1, 0)
    logits = hidden @ w2 + b2
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    error = odds / odds.sum(axis=1, keepdims=True)
    error[np.arange(len(x)), labels] -= 1
    error /= len(x)
    hidden_error = (error @ w2.T) * (hidden > 0)
    w1 -= 0.1 * (x.T @ hidden_error)
    b1 -= 0.1 * hidden_error.sum(axis=0)
    w2 -= 0.1 * (hidden.T @ error)
    b2 -= 0.1 * error.sum(axis=0)
    return x, labels, w1, b1, w2, b2


def monte_carlo(np, normals, prices):
    """Prices of an Asian option with a knock-out barrier, at each of several volatilities."""
    dt = 1 / normals.shape[1]
    for i in range(len(prices)):
        volatility = 0.1 + 0.05 * i
        returns = (0.02 - volatility**2 / 2) * dt + volatility * dt**0.5 * normals
        paths = 100 * np.exp(np.cumsum(returns, axis=1))
        payoff = np.where(paths.max(axis=1) < 140, np.maximum(paths.mean(axis=1) - 100, 0), 0)
        prices[i] = payoff.mean()
    return normals, prices


def lu_by_rows(np, matrix):
    """Gaussian elimination without pivoting, one row at a time."""
    lu = matrix.copy()
    for k in range(len(lu) - 1):
        lu[k + 1 :, k] /= lu[k, k]
        lu[k + 1 :, k + 1 :] -= np.outer(lu[k + 1 :, k], lu[k, k + 1 :])
    return (lu,)


def life(np, cells):
    """Conway's game of life on a torus."""
    neighbours = sum(
        np.roll(cells, (i, j), axis=(0, 1)) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j
    )
    return (((neighbours == 3) | ((cells == 1) & (neighbours == 2))).astype(np.uint8),)


def edge_filter(np, image):
    """Blur a float32 picture except where the Sobel operator finds an edge."""
    p = np.pad(image, 1, mode="edge")
    down = p[:-2] + 2 * p[1:-1] + p[2:]
    across = p[:, :-2] + 2 * p[:, 1:-1] + p[:, 2:]
    edge = np.hypot(down[:, 2:] - down[:, :-2], across[2:] - across[:-2])
    blurred = (down[:, :-2] + 2 * down[:, 1:-1] + down[:, 2:]) / 16
    return (image + np.exp(-edge) * (blurred - image),)


def particle_in_cell(np, position, velocity):
    """A one-dimensional plasma: deposit charge on a grid, solve for the field, push."""
    cells = 1024
    scaled = position * cells
    left = np.floor(scaled).astype(np.int64)
    fraction = scaled - left
    left, right = left % cells, (left + 1) % cells
    charge = np.bincount(left, 1 - fraction, cells) + np.bincount(right, fraction, cells)
    field = np.cumsum(charge / len(position) - 1 / cells)
    field -= field.mean()
    velocity = velocity + 0.05 * (field[left] * (1 - fraction) + field[right] * fraction)
    return (position + 0.05 * velocity) % 1.0, velocity


def _pulse(rng, n):
    field = rng.random((n, n, n))
    return field, field.copy()


def _populations(rng, n):
    return (numpy.array(WEIGHTS)[:, None, None] * rng.uniform(0.95, 1.05, (9, n, n)),)


def _sparse_matrix(rng, n):
    return rng.integers(0, n, (n, 16), numpy.int32), rng.random((n, 16)), rng.random(n)


def _mixture(rng, n):
    ky, kx = 2 * numpy.pi * numpy.fft.fftfreq(n), 2 * numpy.pi * numpy.fft.rfftfreq(n)
    return rng.uniform(-0.5, 0.5, (n, n)), ky[:, None] ** 2 + kx**2


def _classifier(rng, n):
    x = rng.standard_normal((n, 64), numpy.float32)
    w1 = rng.standard_normal((64, 128), numpy.float32) / 8
    w2 = rng.standard_normal((128, 10), numpy.float32) / 11
    b1, b2 = rng.random(128, numpy.float32), rng.random(10, numpy.float32)
    return x, x[:, :10].argmax(axis=1), w1, b1, w2, b2


def _dominant_matrix(rng, n):
    return (rng.random((n, n)) + n * numpy.eye(n),)


PROGRAMS: dict[str, Workload] = {
    "wave_3d": Workload(_pulse, wave_3d, 10, 300, 128),
    "lattice_fluid": Workload(_populations, lattice_fluid, 5, 2048, 512),
    "sparse_power": Workload(_sparse_matrix, sparse_power, 10, 2_000_000, 150_000),
    "spectral_phases": Workload(_mixture, spectral_phases, 10, 4096, 640),
    "neural_network": Workload(_classifier, neural_network, 5, 500_000, 30_000, rtol=1e-4),
    "monte_carlo": Workload(
        lambda g, n: (g.standard_normal((n, 64)), numpy.zeros(4)), monte_carlo, 1, 900_000, 60_000
    ),
    "lu_by_rows": Workload(_dominant_matrix, lu_by_rows, 1, 1024, 640),
    "life": Workload(lambda g, n: (g.integers(0, 2, (n, n), numpy.uint8),), life, 10, 8192, 3072),
    "edge_filter": Workload(
        lambda g, n: (g.random((n, n), numpy.float32),), edge_filter, 5, 8192, 1500, rtol=1e-5
    ),
    "particle_in_cell": Workload(
        lambda g, n: (g.random(n), 0.1 * g.standard_normal(n)),
        particle_in_cell,
        5,
        20_000_000,
        700_000,
    ),
}
