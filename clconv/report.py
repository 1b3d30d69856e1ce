"""What users read: tables for a terminal, and JSON and CSV for programs."""

from __future__ import annotations

import csv
import io
import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from math import isfinite
from typing import TYPE_CHECKING, Any

from clconv.errors import shape_text, size_text

if TYPE_CHECKING:
    import numpy as np

    from clconv.device import DeviceStatus
    from clconv.files.tensor import Tensor
    from clconv.job.conv import ConvJob
    from clconv.job.transpose import TransposeJob
    from clconv.problem import Problem, Transpose
    from clconv.reference import Check
    from clconv.selector import Ranking
    from clconv.timing import Timeline

Record = dict[str, Any]

FORMAT_VERSION = 1
UNFOLDED_WIDTH = 10_000  # a pipe gets one line a row


def printable(text: str) -> str:
    """Spell out control characters, so that a name can neither break a line nor steer the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(message: str) -> None:
    print(printable(message), file=sys.stderr)


def show(line: str) -> None:
    print(printable(line))


def show_json(record: Record) -> None:
    print(json_text(record), end="")


def json_text(record: Record) -> str:
    return json.dumps({"format": FORMAT_VERSION, **record}, indent=2) + "\n"


def show_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """A heading that starts with `>` is of a column of figures. Cells are never read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        table.add_column(
            heading.lstrip(">"), justify="right" if heading[0] == ">" else "left", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else UNFOLDED_WIDTH).print(table)


def figure(value: float | None) -> str:
    """Up to three decimals, fewer as the value grows, and no exponent."""
    if value is None:
        return ""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3}f}"


def job_record(job: ConvJob | TransposeJob, problem: Problem) -> Record:
    return {
        "device": job.context.device.name,
        "problem": problem.key,
        "algo": job.chosen.solver.algo,
        "solver": job.chosen.solver.name,
        "config": job.chosen.title,
        "shape": list(problem.output_shape),
        "workspace_bytes": job.chosen.plan.workspace_bytes,
    }


def conv_record(job: ConvJob) -> Record:
    problem = job.problem
    return job_record(job, problem) | {
        "input_shape": list(problem.input_shape),
        "weight_shape": list(problem.weight_shape),
        "dtype": problem.dtype,
        "flops": problem.flops,
    }


def transpose_record(problem: Transpose, jobs: Sequence[TransposeJob]) -> Record:
    """`jobs` are those of a file's blocks, the largest first."""
    steps = [
        {**each.step._asdict(), "method": each.method, "scratch_bytes": each.scratch_bytes}
        for each in jobs[0].chosen.plan.steps
    ]
    return job_record(jobs[0], problem) | {
        "dtype": type_name(problem.dtype),
        "bytes": problem.nbytes,
        "workspace_bytes": max(job.chosen.plan.workspace_bytes for job in jobs),
        "block_shape": list(jobs[0].problem.shape),
        "steps": steps,
    }


def idle_record(tensor: Tensor) -> Record:
    """The keys that every job has, where there was nothing to do."""
    nothing = dict.fromkeys(("device", "algo", "solver"))
    return nothing | {"shape": list(tensor.shape), "dtype": type_name(tensor.dtype), "workspace_bytes": 0}


def type_name(dtype: np.dtype[Any]) -> str:
    return dtype.name if dtype.kind in "biufc" else str(dtype)


def timing_record(timeline: Timeline) -> Record:
    def rate(amount: int, ms: float) -> float | None:
        return amount / ms / 1e6 if amount and ms else None

    return {
        "kernel_ms": timeline.kernel_ms,
        "total_ms": timeline.elapsed_ms,
        "stages": [
            {"name": s.name, "ms": s.ms, "gflop_per_s": rate(s.flops, s.ms), "gb_per_s": rate(s.nbytes, s.ms)}
            for s in timeline.stages
        ],
    }


def check_record(check: Check) -> Record:
    return {
        "error": check.error if isfinite(check.error) else None,
        "checked_outputs": check.outputs,
        "check_passed": check.fault is None,
    }


def ranking_record(ranking: Ranking) -> Record:
    able = [
        {
            "solver": each.solver.name,
            "config": each.title,
            "estimate_ms": each.estimate_ms,
            "workspace_bytes": each.plan.workspace_bytes,
        }
        for each in ranking.candidates
    ]
    unable = [{"solver": name, "declined": reason} for name, reason in ranking.refusals]
    return {"solvers": able + unable, "counts_builds": ranking.counts_builds}


def show_job(record: Record) -> None:
    operands = " * ".join(
        f"({shape_text(record[key])})" for key in ("input_shape", "weight_shape") if key in record
    )
    result = f"({shape_text(record['shape'])}) {record['dtype']}"
    show(f"{record['device']}, {record['solver']}: {operands} -> {result}")
    if "solvers" in record:
        show_ranking(record)
        if record.get("steps"):
            show_steps(record["steps"])
    space = f"Workspace {size_text(record['workspace_bytes'])}."
    if record.get("blocks", 1) > 1:
        space += f" {record['blocks']:,} blocks of up to {shape_text(record['block_shape'])}."
    if "journal_bytes" in record:
        space += f" Journal {size_text(record['journal_bytes'])}."
    if not record["stages"]:
        show(f"{space} Nothing was run.")
        return

    computes = "flops" in record
    columns = {">ms": "ms"} | ({">GFLOP/s": "gflop_per_s"} if computes else {}) | {">GB/s": "gb_per_s"}
    stages = [*record["stages"], {"name": "total", "ms": record["total_ms"]}]
    show_table(
        ["stage", *columns], [[s["name"], *(figure(s.get(key)) for key in columns.values())] for s in stages]
    )
    if ms := record["kernel_ms"]:
        work, unit = (
            (record["flops"], "useful GFLOP/s")
            if computes
            else (2 * record["bytes"], "GB/s read and written")
        )
        space = f"Kernels {figure(ms)} ms: {figure(work / ms / 1e6)} {unit}. {space}"
    show(space)
    if "error" in record and computes:
        error = "without bound" if record["error"] is None else f"{record['error']:.2g}"
        verdict = "passed" if record["check_passed"] else "FAILED"
        show(f"Check {verdict}: error {error} against float64, over {record['checked_outputs']:,} outputs.")
    elif "error" in record:
        show(f"Check passed: {record['checked_outputs']:,} items agree with NumPy's.")


def show_steps(steps: Sequence[Record]) -> None:
    rows = [
        [
            str(number),
            *(f"{each[key]:,}" for key in ("batch", "rows", "cols", "item_bytes")),
            size_text(each["scratch_bytes"]),
            each["method"],
        ]
        for number, each in enumerate(steps, 1)
    ]
    show_table([">step", ">matrices", ">rows", ">columns", ">item, bytes", ">scratch", "method"], rows)
    show("")


@contextmanager
def progress(shown: bool) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal's stderr, moved by the share of the work that is done."""
    if not (shown and sys.stderr.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Transposing", total=1)
        yield lambda share: bar.update(task, completed=share)


def show_ranking(record: Record) -> None:
    show(f"Problem {record['problem']}")
    rows = [
        [each["solver"], "", "", f"declines: {each['declined']}"]
        if "declined" in each
        else [
            each["solver"] + " (chosen)" * (each["solver"] == record["solver"]),
            figure(each["estimate_ms"]),
            size_text(each["workspace_bytes"]),
            each["config"],
        ]
        for each in record["solvers"]
    ]
    show_table(["solver", ">estimate, ms", ">workspace", "plan"], rows)
    if record["counts_builds"]:
        show("This job is small, so solvers with fewer kernels to build rank first.")
    show("")


def csv_text(record: Record) -> str:
    """A row a stage. No cell holds a user's text."""
    text = io.StringIO()
    shared = {"format": FORMAT_VERSION} | {key: record[key] for key in ("device", "problem", "solver")}
    writer = csv.DictWriter(text, [*shared, "name", "ms", "gflop_per_s", "gb_per_s"], lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        shared | stage for stage in [*record["stages"], {"name": "total", "ms": record["total_ms"]}]
    )
    return text.getvalue()


def show_devices(devices: Sequence[DeviceStatus]) -> None:
    rows = [
        [
            str(each.index),
            each.name,
            each.type,
            f"{each.platform} {each.driver}",
            str(each.compute_units),
            size_text(each.memory_bytes),
            " ".join(each.features),
            "works, default" if each.default else "works" if each.usable else f"fails: {each.error}",
        ]
        for each in devices
    ]
    show_table([">#", "device", "type", "driver", ">units", ">memory", "features", "test kernel"], rows)


def tensor_record(tensor: Tensor) -> Record:
    return {
        "name": tensor.name,
        "shape": list(tensor.shape),
        "dtype": tensor.stored_as or type_name(tensor.dtype),
        "big_endian": tensor.dtype.str.startswith(">"),
        "chunks": tensor.chunks and list(tensor.chunks),
        "compression": tensor.compression,
        "unreadable": tensor.fault,
    }


def show_tensors(records: Sequence[Record]) -> None:
    headings = ["name", "shape", "type", "chunks", "compression"]
    headings += ["note"] * any(each["unreadable"] for each in records)
    rows = [
        [
            each["name"] or "-",
            shape_text(each["shape"]) if each["shape"] or not each["unreadable"] else "-",
            each["dtype"] + ", big-endian" * each["big_endian"],
            shape_text(each["chunks"]) if each["chunks"] else "-",
            each["compression"] or "-",
            each["unreadable"] or "",
        ][: len(headings)]
        for each in records
    ]
    show_table(headings, rows)
