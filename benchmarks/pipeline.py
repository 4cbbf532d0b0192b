"""A chunked upload, compute and download, on one stream and on several. Needs a GPU.

python benchmarks/pipeline.py [--chunks 32] [--megabytes 32] [--streams 3]
"""

import argparse
import statistics
import time

import numpy

import duarray as np

TARGET = 1.4


def transform(module, x):
    for _ in range(4):
        x = module.sin(x) + module.sqrt(x * x + 1)
    return x


def pipeline(chunks, streams):
    results = []
    for number, chunk in enumerate(chunks):
        with streams[number % len(streams)]:
            on_gpu = chunk.to("cuda", non_blocking=True)
            results.append(transform(np, on_gpu).to("cpu", non_blocking=True))
    np.synchronize()
    return results


def median_seconds(chunks, streams, repeats=5):
    times = []
    for _ in range(1 + repeats):  # the first run compiles, and fills the memory pools
        start = time.perf_counter()
        results = pipeline(chunks, streams)
        times.append(time.perf_counter() - start)
        for chunk, result in zip(chunks, results, strict=True):
            want = transform(numpy, np.asnumpy(chunk[-1000:]))
            numpy.testing.assert_allclose(np.asnumpy(result[-1000:]), want, rtol=1e-12)
        del results, result
    return statistics.median(times[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--chunks", type=int, default=32)
    parser.add_argument("--megabytes", type=int, default=32, help="in each chunk")
    parser.add_argument("--streams", type=int, default=3)
    options = parser.parse_args()
    name = np.cuda.get_device_properties("cuda").name
    values = numpy.random.default_rng(0).random(options.megabytes << 17)
    chunks = [np.array(values + n, device="cpu").pin_memory() for n in range(options.chunks)]
    moved = 2 * options.chunks * values.nbytes
    print(f"{name}: {options.chunks} chunks of {options.megabytes} MiB, up and down again")
    seconds = {}
    for count in (1, options.streams):
        seconds[count] = median_seconds(chunks, [np.cuda.Stream("cuda") for _ in range(count)])
        rate = moved / seconds[count] / 1e9
        print(f"{count} stream(s): {1000 * seconds[count]:7.1f} ms, {rate:5.1f} GB/s")
    print(f"{seconds[1] / seconds[options.streams]:.2f} times as fast; the target is {TARGET}")


if __name__ == "__main__":
    main()
