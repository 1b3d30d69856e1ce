"""Fetch ResNet-18's trained weights into samples/resnet18/, and make an input for its first block.

The weights are timm's `resnet18.a1_in1k`, by Ross Wightman, under the Apache 2.0 licence.
"""

import hashlib
import sys
import urllib.request
from pathlib import Path

import numpy as np

URL = "https://huggingface.co/timm/resnet18.a1_in1k/resolve/main/model.safetensors"
SHA256 = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"


def is_whole(data: bytes) -> bool:
    return hashlib.sha256(data).hexdigest() == SHA256


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.safetensors"
    if not (model.exists() and is_whole(model.read_bytes())):
        try:
            with urllib.request.urlopen(URL, timeout=300) as response:
                data = response.read()
        except OSError as error:
            sys.exit(f"{URL} could not be fetched ({error}). Save it as {model} yourself.")
        if not is_whole(data):
            sys.exit(f"{URL} does not have the expected checksum. Try again.")
        model.write_bytes(data)
    # What comes out of a ReLU is never negative.
    features = np.random.default_rng(18).standard_normal((4, 64, 56, 56), np.float32).clip(0)
    np.save(folder / "features.npy", features)
    print(f"Saved model.safetensors and features.npy in {folder}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "resnet18")
