"""Time whole commands on large files, beside copying those: `python -m benchmarks.streams FOLDER`.

It needs room for three times the larger file, and prints a Markdown table. Each input is in the page cache,
and each command's result is compared with SciPy's in a run before those that are timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
from scipy import ndimage

from benchmarks.layers import print_cells
from clconv import boxes, files
from clconv.errors import size_text
from clconv.files import values

FRAME = (1024, 1024)
RUNS = 3
KERNEL = np.random.default_rng(0).standard_normal((5, 5), np.float32)
# A child starts with its parent's peak of memory, so a small process in between measures the command's.
MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
Reference = Callable[[np.ndarray], np.ndarray]
JOBS: dict[str, tuple[str, Reference]] = {
    "filter, 5 x 5": ("filter {} k.npy --axes 1,2", partial(ndimage.convolve, weights=KERNEL, axes=(1, 2))),
    "filter, Gaussian of sigma 1": ("filter {} --gaussian 1", partial(ndimage.gaussian_filter, sigma=1)),
    "run, 5 x 5": (
        "run {} k.npy --layout nhw --pad same",
        partial(ndimage.correlate, weights=KERNEL, axes=(1, 2), mode="constant"),
    ),
}
HALO = 4  # frames, at most


def write_input(path: Path, frames: int) -> None:
    import h5py

    shape, frame = (frames, *FRAME), np.random.default_rng(0).standard_normal(FRAME, np.float32)
    with h5py.File(path, "w") if path.suffix == ".h5" else path.open("wb") as file:
        if path.suffix == ".h5":
            array = file.create_dataset("x", shape, np.float32)
        else:
            array = np.lib.format.open_memmap(path, "w+", np.float32, shape)
        for number in range(frames):
            array[number] = np.roll(frame, number)
    os.sync()


def verify(source: Path, result: Path, reference: Reference) -> None:
    """A few rows of every frame, which meets each seam between frames."""
    rows = 32

    def strip(path: Path) -> np.ndarray:
        tensor = files.locate(str(path))
        box = range(tensor.shape[0]), range(rows + HALO), range(FRAME[1])
        with values.filling(tensor) as fill:
            fill(box, array := np.empty(boxes.shape_of(box)))
        return array

    truth = reference(strip(source))[:, :rows]
    if not np.linalg.norm(strip(result)[:, :rows] - truth) <= 3e-6 * np.linalg.norm(truth):
        raise SystemExit(f"clconv is wrong on {source}.")


def measure(
    command: Sequence[str], output: Path, check: Callable[[], None] | None = None
) -> tuple[float, int]:
    """The median seconds, and the most resident bytes."""
    seconds, peaks = [], []
    for number in range(-bool(check), RUNS):
        start = perf_counter()
        peak = subprocess.run(
            [sys.executable, "-S", "-c", MEASURE, *command], check=True, stdout=subprocess.PIPE
        )
        if number >= 0:
            seconds.append(perf_counter() - start)
            peaks.append(1024 * int(peak.stdout))
        elif check:
            check()
        output.unlink()
        os.sync()
    return median(seconds), max(peaks)


def measure_job(job: str, source: Path, flags: str) -> tuple[float, int]:
    line, reference = JOBS[job]
    output = source.with_stem("out")
    command = [sys.executable, "-m", "clconv", *f"{line.format(source)} -o {output} --quiet {flags}".split()]
    return measure(command, output, partial(verify, source, output, reference))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, nargs="+", default=[100, 1024], help="of 4 MiB each")
    parser.add_argument("--suffix", choices=[".npy", ".h5"], default=".npy")
    parser.add_argument("--jobs", type=int, default=len(JOBS), metavar="N", help="take only so many")
    parser.add_argument("--flags", nargs="+", default=["", "--max-memory=256MiB"], help="a row for each")
    arguments = parser.parse_args()
    source, copy, jobs = Path(f"in{arguments.suffix}"), Path("copy"), [*JOBS][: arguments.jobs]
    headings = (
        "File",
        "Command",
        "Seconds",
        "Less start-up",
        "Times `cp`",
        "Times `cp` and `sync`",
        "More memory",
    )
    with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
        os.chdir(folder)
        np.save("k.npy", KERNEL)
        write_input(source, 1)
        tiny = {job: measure_job(job, source, "") for job in jobs}
        print_cells(headings)
        print_cells(["---", "---", *["---:"] * (len(headings) - 2)])
        for frames in arguments.frames:
            write_input(source, frames)
            size = size_text(frames * 4 * FRAME[0] * FRAME[1])
            copies = {"`cp`": f"cp --reflink=never {source} {copy}"}
            copies["`cp` and `sync`"] = f"{copies['`cp`']} && sync {copy}"
            peers = {name: measure(["sh", "-c", line], copy)[0] for name, line in copies.items()}
            for name, seconds in peers.items():
                print_cells([size, name, f"{seconds:.2f}", *[""] * 4])
            for job, flags in ((job, flags) for job in jobs for flags in arguments.flags):
                seconds, peak = measure_job(job, source, flags)
                own, more = seconds - tiny[job][0], size_text(max(0, peak - tiny[job][1]))
                ratios = (f"{own / each:.2f}" for each in peers.values())
                print_cells([size, f"{job} {flags}".strip(), f"{seconds:.2f}", f"{own:.2f}", *ratios, more])


if __name__ == "__main__":
    main()
