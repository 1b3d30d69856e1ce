"""Compare `clconv deconvolve` with scikit-image: `python -m benchmarks.deconvolution`. It prints Markdown.

With `--iteration`, it times one plain iteration on a GPU instead, beside the same sums in CuPy.

The scenes are cropped from larger ones, so light comes in from beyond their edges, and have Poisson noise.
An error is the L2 norm of the difference from the truth, over the truth's norm.
"""

import argparse
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, signal

import clconv
from benchmarks.layers import print_cells
from clconv.errors import shape_text
from clconv.problem.deconvolution import LEAST_SEEN
from clconv.runtime.discovery import open_device
from clconv.tuning.stopwatch import time_ms

COUNTS = (5, 10, 20, 50, 100)
VOLUMES = [((128, 512, 512), (63, 63, 63)), ((67, 401, 523), (21, 35, 40))]
FEW, MANY = 2, 12  # iterations; the difference leaves out what a call does only once
PEER_ERROR = 0.02  # of how far the result has moved from the flat image that it starts as
PEER = """
import sys, numpy as np
from skimage.restoration import richardson_lucy
image, psf = (np.load(each).astype("f4") for each in sys.argv[1:3])
np.save(sys.argv[3], richardson_lucy(image, psf, int(sys.argv[4]), clip=False))
"""


class Scene(NamedTuple):
    truth: np.ndarray
    image: np.ndarray
    psf: np.ndarray

    def errors(self, result: np.ndarray) -> tuple[float, float]:
        """In the middle, and within the PSF's reach of an edge."""
        middle = np.zeros(result.shape, bool)
        middle[*(slice(taps // 2, -(taps // 2)) for taps in self.psf.shape)] = True
        inner, outer = (
            np.linalg.norm((result - self.truth)[each]) / np.linalg.norm(self.truth[each])
            for each in (middle, ~middle)
        )
        return float(inner), float(outer)


def psf_of(taps: tuple[int, ...]) -> np.ndarray:
    """A bell with a wide, faint skirt."""
    squares = sum(np.ix_(*(np.linspace(-5, 5, each) ** 2 for each in taps)))
    psf = np.exp(-squares / 2) + 0.02 * np.exp(-squares / 8)
    return (psf / psf.sum()).astype(np.float32)


def scene(shape: tuple[int, ...], taps: tuple[int, ...]) -> Scene:
    """Hollow shells and bright beads on a dim ground."""
    random = np.random.default_rng(0)
    truth = np.full(np.add(shape, taps) - 1, 50, np.float32)
    radii = np.sqrt(sum(np.ix_(*[np.arange(-20.0, 21) ** 2] * len(shape))))
    for _ in range(4 * truth.size // radii.size):
        size, brightness = (0, 4000) if random.random() < 0.5 else (random.uniform(6, 16), 1000)
        part = truth[*(slice(first := random.integers(extent), first + 41) for extent in truth.shape)]
        part += brightness * np.exp(-((radii - size) ** 2) / 4)[*map(slice, part.shape)]
    psf = psf_of(taps)
    image = random.poisson(signal.fftconvolve(truth, psf, "valid")).astype(np.uint16)
    return Scene(truth[*(slice(each // 2, -(each // 2)) for each in taps)], image, psf)


def show_errors(picture: Path | None) -> None:
    from skimage.restoration import richardson_lucy

    given = scene((256, 256), (31, 31))
    methods = {
        "clconv": lambda count: clconv.deconvolve(given.image, given.psf, iterations=count),
        "`--no-accelerate`": lambda count: clconv.deconvolve(
            given.image, given.psf, iterations=count, accelerate=False
        ),
        "`--tv 0.002`": lambda count: clconv.deconvolve(given.image, given.psf, iterations=count, tv=0.002),
        "scikit-image": lambda count: richardson_lucy(given.image.astype("f4"), given.psf, count, clip=False),
    }
    print(
        "The image's own errors are {:.3f} in the middle and {:.3f} at the edges.\n".format(
            *given.errors(given.image)
        )
    )
    print_cells(["Iterations", *methods])
    print_cells(["---:"] * (1 + len(methods)))
    for count in COUNTS:
        print_cells(
            [str(count), *("{:.3f}; {:.3f}".format(*given.errors(each(count))) for each in methods.values())]
        )
    if picture:
        from matplotlib.figure import Figure

        shown = {"Truth": given.truth, "Image": given.image}
        shown |= {f"{name}, 20 iterations": methods[name](20) for name in ("clconv", "scikit-image")}
        figure = Figure((10, 2.8), layout="constrained")
        for axes, (title, values) in zip(figure.subplots(1, len(shown)), shown.items(), strict=True):
            axes.imshow(values, "gray", vmin=0, vmax=2500)
            axes.set_title(title, size=10)
            axes.set_axis_off()
        figure.savefig(picture, dpi=100)


def show_times(shape: tuple[int, ...], taps: tuple[int, ...], theirs: int, folder: Path) -> None:
    """Whole processes from file to file. Ours gets the fewest iterations that err no more in the middle."""
    given, files = scene(shape, taps), [str(folder / name) for name in ("image.npy", "psf.npy", "out.npy")]
    np.save(files[0], given.image)
    np.save(files[1], given.psf)

    def run(*words: str) -> tuple[float, float]:
        start = perf_counter()
        subprocess.run([sys.executable, *words], check=True)
        return perf_counter() - start, given.errors(np.load(files[2]))[0]

    peer_seconds, peer_error = run("-c", PEER, *files, str(theirs))
    command = "-m", "clconv", "deconvolve", *files[:2], "-o", files[2], "--force", "--quiet", "--iterations"
    ours = next(count for count in range(theirs // 4, theirs) if run(*command, str(count))[1] <= peer_error)
    seconds, error = run(*command, str(ours))
    figures = (
        f"{theirs}",
        f"{peer_error:.3f}",
        f"{peer_seconds:.1f}",
        f"{ours}",
        f"{error:.3f}",
        f"{seconds:.2f}",
    )
    print_cells([shape_text(shape), shape_text(taps), *figures, f"{peer_seconds / seconds:.1f}"])


def iterations_in_cupy(image: np.ndarray, psf: np.ndarray) -> Callable[[int], Any]:
    """It keeps both spectra and its padded arrays, and fuses each element-wise step into one kernel."""
    import cupy

    wide = [size + taps - 1 for size, taps in zip(image.shape, psf.shape, strict=True)]
    lengths = [fft.next_fast_len(each, real=True) for each in wide]
    valid = tuple(slice(taps - 1, end) for taps, end in zip(psf.shape, wide, strict=True))
    data, spectrum = cupy.asarray(image), cupy.fft.rfftn(cupy.asarray(psf), lengths, (0, 1, 2), "forward")
    adjoint, ratio = spectrum.conj(), cupy.zeros(lengths, np.float32)
    update = cupy.ElementwiseKernel("T sums, T seen", "T u", f"if (seen > {LEAST_SEEN}f) u *= sums / seen")

    def filtered(array: Any, factors: Any) -> Any:
        product = cupy.fft.rfftn(array)
        product *= factors
        return cupy.fft.irfftn(product, lengths, (0, 1, 2), "forward")

    ratio[valid] = 1
    seen = filtered(ratio, adjoint)

    def iterate(count: int) -> Any:
        estimate = cupy.full(lengths, data.mean(), np.float32)
        for _ in range(count):
            cupy.divide(data, filtered(estimate, spectrum)[valid], out=ratio[valid])
            update(filtered(ratio, adjoint), seen, estimate)
        cupy.cuda.Device().synchronize()
        return estimate[
            *(slice((taps - 1) // 2, end - taps // 2) for taps, end in zip(psf.shape, wide, strict=True))
        ]

    return iterate


def iteration_ms(call: Callable[[int], Any]) -> float:
    few, many = (
        time_ms(SimpleNamespace(enqueue=partial(call, count), wait=lambda: None)) for count in (FEW, MANY)
    )
    return (many - few) / (MANY - FEW)


def show_iteration() -> None:
    print(f"{open_device(None).device.name}.\n")
    print_cells(["Image", "PSF", "clconv, ms", "CuPy, ms", "Speed-up"])
    print_cells(["---"] * 2 + ["---:"] * 3)
    random = np.random.default_rng(0)
    for shape, taps in VOLUMES:
        image, psf = random.poisson(100, shape).astype(np.float32), psf_of(taps)
        resident = clconv.to_device(image)

        def ours(count: int, resident: Any = resident, psf: np.ndarray = psf) -> Any:
            return clconv.deconvolve(resident, psf, iterations=count, accelerate=False)

        theirs = iterations_in_cupy(image, psf)
        expected = theirs(MANY).get()
        if not np.linalg.norm(ours(MANY).get() - expected) <= PEER_ERROR * np.linalg.norm(
            expected - image.mean()
        ):
            raise SystemExit(f"CuPy and clconv disagree on {shape_text(shape)}.")
        ms, peer_ms = iteration_ms(ours), iteration_ms(theirs)
        print_cells(
            [shape_text(shape), shape_text(taps), f"{ms:.2f}", f"{peer_ms:.2f}", f"{peer_ms / ms:.2f}"]
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--picture", type=Path, metavar="FILE.png")
    parser.add_argument("--iterations", type=int, default=50, help="scikit-image's, which is its default")
    parser.add_argument("--iteration", action="store_true", help="time one on a GPU, beside CuPy")
    arguments = parser.parse_args()
    if arguments.iteration:
        return show_iteration()
    show_errors(arguments.picture)
    print()
    print_cells(
        [
            "Image",
            "PSF",
            "scikit-image: iterations",
            "Error",
            "s",
            "clconv: iterations",
            "Error",
            "s",
            "Speed-up",
        ]
    )
    print_cells(["---"] * 2 + ["---:"] * 7)
    with TemporaryDirectory() as folder:
        for shape, taps in (((2048, 2048), (31, 31)), ((64, 256, 256), (31, 31, 31))):
            show_times(shape, taps, arguments.iterations, Path(folder))


if __name__ == "__main__":
    main()
