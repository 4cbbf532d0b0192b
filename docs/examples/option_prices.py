"""Price options on a basket of assets by Monte Carlo, with more paths than a worker can hold.

The simulated prices are kept on a Dask cluster, and asked two questions.
"""

import argparse

import dask.array as da
from dask.distributed import Client, LocalCluster
from dask.utils import format_bytes, parse_bytes

import duarray as np

ASSETS, PATHS_IN_A_CHUNK = 16, 65_536
STRIKES = (80, 90, 100, 110, 120)


def simulate(block_id):
    """Prices after a year, from 100 now, with volatilities from 10% to 60%."""
    rng, volatility = np.random.default_rng(block_id), np.linspace(0.1, 0.6, ASSETS)
    uniform, angle = rng.random((2, PATHS_IN_A_CHUNK, ASSETS))
    normal = np.sqrt(-2 * np.log1p(-uniform)) * np.cos(2 * np.pi * angle)
    return 100 * np.exp(volatility * normal - volatility**2 / 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--memory-limit", type=parse_bytes, default="2GiB", help="of each worker")
    parser.add_argument("--size", type=parse_bytes, default="3GiB", help="of the simulated prices")
    options = parser.parse_args()
    count = -(-options.size // (8 * ASSETS * PATHS_IN_A_CHUNK))
    chunks = ((PATHS_IN_A_CHUNK,) * count, (ASSETS,))
    prices = da.map_blocks(simulate, chunks=chunks, meta=np.empty((0, 0)))
    cluster = LocalCluster(
        n_workers=options.workers,
        threads_per_worker=1,
        memory_limit=options.memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster):
        total, limit = format_bytes(prices.nbytes), format_bytes(options.memory_limit)
        print(f"{len(prices):,} paths take {total}, and each worker may use {limit}")
        prices = prices.persist()
        for name, value in (("mean", prices.mean(axis=1)), ("best", prices.max(axis=1))):
            payoffs = np.maximum(value[:, None] - np.array(STRIKES), 0)
            for strike, price in zip(STRIKES, payoffs.mean(axis=0).compute(), strict=True):
                print(f"A call on the {name} of the assets, struck at {strike:3}: {price:7.3f}")


if __name__ == "__main__":
    main()
