"""Make the sample tensors in this folder: `python samples/make.py`."""

import sys
from pathlib import Path

import h5py
import numpy as np


def main(folder: Path) -> None:
    random = np.random.default_rng(2026)

    def normal(*shape: int, scale: float = 1.0) -> np.ndarray:
        return (scale * random.standard_normal(shape)).astype(np.float32)

    # A network layer: 2 images of 32 channels, and 32 filters of 3 x 3.
    np.save(folder / "features.npy", normal(2, 32, 28, 28))
    np.save(folder / "weights.npy", normal(32, 32, 3, 3, scale=(32 * 9) ** -0.5))
    with h5py.File(folder / "layer.h5", "w") as file:
        file["conv/weights"] = normal(16, 32, 5, 5, scale=(32 * 25) ** -0.5)
        file["conv/bias"] = normal(16)
        file["depthwise/weights"] = normal(32, 1, 3, 3, scale=1 / 3)

    # A grey picture of rings, and Sobel's kernel.
    rows, cols = np.ogrid[-48:48, -64:64]
    np.save(folder / "rings.npy", (127.5 + 127.5 * np.cos(np.hypot(rows, cols) / 3)).astype(np.uint8))
    np.save(folder / "sobel.npy", np.outer([1, 2, 1], [-1, 0, 1]).astype(np.float32))

    # A scan with its channels last, and weights as Keras stores them.
    with h5py.File(folder / "volume.h5", "w") as file:
        scan = random.poisson(100, (16, 24, 24, 2)).astype(np.uint16)
        file.create_dataset("scan", data=scan, chunks=(4, 24, 24, 2), compression="gzip")
        file["kernel"] = normal(3, 3, 3, 2, 4, scale=54**-0.5)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent)
