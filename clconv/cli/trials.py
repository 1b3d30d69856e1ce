"""The flags of `bench` and `tune`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from clconv.cli.options import (
    Batch,
    Budget,
    Device,
    Force,
    Json,
    MaxMemory,
    Nets,
    Precision,
    Problems,
    Quiet,
    Report,
    Shapes,
    memory_in,
    seconds_in,
    valued,
)
from clconv.errors import InputError


def bench(
    problems: Problems = None,
    nets: Nets = None,
    shapes: Shapes = None,
    batch: Batch = None,
    precision: Precision = None,
    device: Device = None,
    max_memory: MaxMemory = None,
    json: Json = False,
    report_file: Report = None,
    plot: Annotated[
        Path | None, valued("FILE", "Draw a chart: .png, .svg or .pdf. Needs matplotlib.")
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Verify and time every solver on some problems, side by side.

    \b
    Examples:
      clconv bench nchw=8x64x56x56/oihw=64x64x3x3/pad=1 transpose=4096x8192/float32
      clconv bench --net resnet50 --batch 32 --report times.csv --plot times.png
    """
    from clconv.commands import bench as command
    from clconv.commands.workload import Workload

    workload = Workload(
        problems or [], nets or [], shapes or [], batch, precision, device, memory_in(max_memory)
    )
    command.bench(workload, command.Outputs(json, quiet, report_file, plot, force))


def tune(
    problems: Problems = None,
    nets: Nets = None,
    shapes: Shapes = None,
    batch: Batch = None,
    precision: Precision = None,
    budget: Budget = None,
    lists: Annotated[bool, Option("--list", help="Show the records.")] = False,
    clear: Annotated[bool, Option("--clear", help="Delete the records: all, or the problems' own.")] = False,
    export: Annotated[Path | None, valued("FILE", "Save the records as JSON, after any tuning.")] = None,
    imported: Annotated[Path | None, valued("FILE", "Add the records of such a file.", "--import")] = None,
    device: Device = None,
    max_memory: MaxMemory = None,
    json: Json = False,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Find the fastest plans for some problems, and keep them for later jobs.

    \b
    Examples:
      clconv tune nchw=8x64x56x56/oihw=64x64x3x3/pad=1
      clconv tune --net vgg16 --batch 32 --budget 120 --export my-gpu.json
    """
    from clconv.commands.tune import Command
    from clconv.commands.workload import Workload

    workload = Workload(
        problems or [], nets or [], shapes or [], batch, precision, device, memory_in(max_memory)
    )
    command = Command(workload, json, quiet)
    if sum([lists, clear, imported is not None, export is not None or budget is not None]) > 1:
        raise InputError("--list, --clear and --import go with neither each other, --export nor --budget.")
    if imported is not None:
        command.take_in(imported)
    elif lists:
        command.show()
    elif clear:
        command.clear()
    else:
        command.tune(seconds_in(budget), export, force)
