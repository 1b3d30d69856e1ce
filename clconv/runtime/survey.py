"""Try every device, each in a process of its own, so that a driver's crash or hang hides no other."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from clconv.device import DeviceStatus
from clconv.errors import Error
from clconv.runtime import discovery

PATIENCE_SECONDS = 60


def survey() -> list[DeviceStatus]:
    devices = [device for device, _ in discovery.find()]
    with ThreadPoolExecutor() as pool:
        errors = list(pool.map(try_apart, range(len(devices))))
    default = None
    with suppress(Error):
        default = next((index for index in discovery.matching(None) if errors[index] is None), None)
    return [
        DeviceStatus(**vars(device), index=index, usable=error is None, default=index == default, error=error)
        for index, (device, error) in enumerate(zip(devices, errors, strict=True))
    ]


def try_apart(index: int) -> str | None:
    """Why a device does not work, or None if it does."""
    try:
        child = subprocess.run(
            [sys.executable, "-m", __name__, str(index)],
            cwd=Path(__file__).parents[2],  # so that the child imports this very package
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"The driver did not answer within {PATIENCE_SECONDS} seconds."
    if child.returncode < 0:
        return f"The driver crashed with signal {-child.returncode}."
    return (child.stderr.strip().splitlines() or ["The driver gave up."])[-1] if child.returncode else None


if __name__ == "__main__":
    try:
        discovery.open_index(int(sys.argv[1]))
    except Error as failure:
        sys.exit(str(failure))
