"""Watch a process's memory over many calls with changing shapes: `python -m benchmarks.memory`."""

import argparse
import random

import numpy as np
import psutil

import clconv
from benchmarks.layers import print_cells

REPORTS = 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=10_000)
    calls, draw, weights = parser.parse_args().calls, random.Random(0), np.ones((8, 4, 3, 3), np.float32)
    layer = clconv.Convolution(weights)
    # Each of these turns an array of ones into one whose largest value is known.
    functions = [
        (lambda x: clconv.conv(x, weights), 36),
        (lambda x: clconv.conv_transpose(x, weights[:4], stride=2), 16),
        (layer, 36),
        (lambda x: clconv.convolve(x, weights[0]), 36),
        (lambda x: clconv.gaussian(x, 1), 1),
        (clconv.transpose, 1),
        (lambda x: clconv.transpose(x, inplace=True), 1),
    ]
    print_cells(["Calls", "Resident, MiB"])
    print_cells(["---:"] * 2)
    for number in range(1, calls + 1):
        function, largest = draw.choice(functions)
        shape = 4, draw.randint(3, 100), draw.randint(3, 100)
        if not abs(function(np.ones(shape, np.float32)).max() - largest) < 1e-3:
            raise SystemExit(f"Call {number} is wrong.")
        if number % (calls // REPORTS) == 0:
            print_cells([f"{number:,}", f"{psutil.Process().memory_info().rss / 2**20:.0f}"])


if __name__ == "__main__":
    main()
