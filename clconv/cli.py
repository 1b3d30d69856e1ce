"""The command line: parse, call, print. Heavy imports wait until a command runs, so help is quick."""

import io
import os
import shlex
import signal
import sys
import warnings
from dataclasses import asdict, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer
from typer import Argument, Option

from clconv import report
from clconv.describe import flags
from clconv.errors import Error, InputError, Interrupted

if TYPE_CHECKING:
    from clconv.commands.shared import Settings

INTERRUPTED = Interrupted.exit_code

app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def valued(metavar: str, help: str, *names: str) -> Any:
    """An option that takes a value."""
    return Option(*names, metavar=metavar, help=help)


Output = Annotated[str | None, valued("OUT", "The result: FILE.npy or FILE.h5[::NAME].", "--output", "-o")]
Solver = Annotated[str | None, valued("NAME", "One exact solver, as --explain lists them.")]
Device = Annotated[str | None, valued("WHICH", "An index, cpu, gpu or part of a name; also CLCONV_DEVICE.")]
Explain = Annotated[bool, Option("--explain", help="List each solver's estimate or refusal.")]
DryRun = Annotated[bool, Option("--dry-run", help="Plan from the files' headers; run nothing.")]
Repeat = Annotated[int, Option(metavar="N", min=1, max=10**6, help="Time the median of N passes.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object instead of a table.")]
Report = Annotated[Path | None, valued("FILE", "Save the timings as .csv or .json.", "--report")]
Force = Annotated[bool, Option("--force", help="Replace an existing output.")]
Quiet = Annotated[bool, Option("--quiet", "-q", help="Print no table.")]
Tune = Annotated[bool, Option("--tune", help="First search for the fastest plan, and remember it.")]
Budget = Annotated[str | None, valued("SECONDS", "The time for tuning; 20 for each problem unless told.")]
MaxMemory = Annotated[str | None, valued("SIZE", "Bound tensors and workspace, as in 2GiB.")]
Budgeted = Annotated[
    str | None, valued("SIZE", "Work in blocks within this, as in 2GiB; else half of what is free.")
]
Compress = Annotated[str, valued("NAME", "For HDF5 output: none, gzip, lzf or zstd.")]
Check = Annotated[bool, Option("--check", help="Compare with a float64 reference.")]
Problems = Annotated[
    list[str] | None, Argument(metavar="[PROBLEM]...", help="In one word each, as --explain prints them.")
]
Nets = Annotated[
    list[str] | None, valued("NAME", "resnet50, vgg16, mobilenetv2, unet3d, transposes or sample.", "--net")
]
Shapes = Annotated[list[Path] | None, valued("FILE", "A CSV table with a row for each layer.")]
Batch = Annotated[int | None, Option(metavar="N", min=1, max=2**31, help="Give every layer this batch.")]
Precision = Annotated[str | None, valued("NAME", "Give every layer this one: fp32, tf32, fp16 or fp64.")]


@app.callback(invoke_without_command=True)
def overview(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Print the version and exit.")] = False,
) -> None:
    """Convolve, filter and transpose tensors in npy and HDF5 files on any OpenCL device."""
    if version:
        from importlib import metadata

        report.show(f"clconv {metadata.version('clconv')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())


@app.command()
def run(
    context: typer.Context,
    input: Annotated[str, Argument(metavar="INPUT", help="The images, as FILE or FILE::NAME.")],
    second: Annotated[str | None, Argument(metavar="WEIGHTS", help="The filters, likewise.")] = None,
    output: Output = None,
    weights: Annotated[
        str | None, valued("TENSOR", "Another way to give WEIGHTS.", "--weights", "--kernel")
    ] = None,
    bias: Annotated[str | None, valued("TENSOR", "One value for each filter, added to its outputs.")] = None,
    activation: Annotated[str, valued("NAME", "none or relu.")] = "none",
    stride: Annotated[str, valued("N[,N...]", "The step between windows.")] = "1",
    pad: Annotated[str, valued("ZEROS", "1, 1,2, BEFORE:AFTER for each axis, same or valid.")] = "0",
    dilation: Annotated[str, valued("N[,N...]", "The step between a kernel's taps.")] = "1",
    groups: Annotated[int, valued("G", "Equal parts of the channels, each with its own filters.")] = 1,
    layout: Annotated[
        str | None, valued("AXES", "Of input and output: nchw (usual), nhwc, chwn, hw...")
    ] = None,
    weight_layout: Annotated[str | None, valued("AXES", "oihw (usual), hwio, ohwi, ihwo, oiw...")] = None,
    transposed: Annotated[
        bool, Option("--transposed", help="Upsample: weights are iohw, --pad crops.")
    ] = False,
    output_pad: Annotated[str, valued("N[,N...]", "With --transposed, more outputs at the end.")] = "0",
    precision: Annotated[
        str | None, valued("NAME", "fp32, tf32, fp16 or fp64; else as the input is.")
    ] = None,
    algo: Annotated[str, valued("NAME", "auto, direct, convgemm (or im2col) or winograd.")] = "auto",
    solver: Solver = None,
    device: Device = None,
    check: Check = False,
    explain: Explain = False,
    dry_run: DryRun = False,
    repeat: Repeat = 1,
    tune: Tune = False,
    budget: Budget = None,
    max_memory: Budgeted = None,
    json: Json = False,
    report_file: Report = None,
    compress: Compress = "none",
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Convolve INPUT with WEIGHTS, as a network layer does.

    \b
    Example:
      clconv run images.npy layer.h5::weights --pad same -o out.h5 --check
    """
    from clconv.commands import run as command
    from clconv.describe.conv import Options

    filters = second if weights is None else weights
    if filters is None or None not in (second, weights):
        raise InputError("Give the weights once: after the input, or with --weights.")
    require_output(output, dry_run)
    options = Options(
        stride=flags.numbers("--stride", stride),
        padding=flags.padding(pad),
        dilation=flags.numbers("--dilation", dilation),
        groups=groups,
        activation=activation,
        layout=layout,
        weight_layout=weight_layout,
        precision=precision,
        transposed=transposed,
        output_padding=flags.numbers("--output-pad", output_pad),
    )
    tensors = {"input": input, "weights": filters} | ({} if bias is None else {"bias": bias})
    command.run(tensors, output, options, settings_in(context))


@app.command("filter")
def filter_(
    context: typer.Context,
    input: Annotated[str, Argument(metavar="INPUT", help="The array, as FILE or FILE::NAME.")],
    second: Annotated[
        str | None, Argument(metavar="[KERNEL]", help="A tensor, or a table in a .txt, .csv or .tsv file.")
    ] = None,
    output: Output = None,
    kernel: Annotated[
        str | None, valued("TENSOR", "Another way to give KERNEL.", "--kernel", "--weights")
    ] = None,
    gaussian: Annotated[str | None, valued("SIGMA[,SIGMA...]", "Blur instead, by this many items.")] = None,
    box: Annotated[str | None, valued("SIZE[,SIZE...]", "Or take the mean of a box of this size.")] = None,
    axes: Annotated[str | None, valued("N[,N...]", "The axes to filter along; all unless told.")] = None,
    mode: Annotated[
        str, valued("NAME", "Past the ends: reflect, mirror, nearest, wrap or constant.")
    ] = "reflect",
    cval: Annotated[float, valued("X", "That constant.")] = 0.0,
    origin: Annotated[str, valued("N[,N...]", "Move the kernel's centre.")] = "0",
    correlate: Annotated[bool, Option("--correlate", help="Do not flip the kernel.")] = False,
    dtype: Annotated[str | None, valued("TYPE", "Of the output; an integer type rounds and clips.")] = None,
    precision: Annotated[
        str | None, valued("NAME", "Of the sums: fp32 or fp64; else as the input is.")
    ] = None,
    algo: Annotated[str, valued("NAME", "auto, direct or separable.")] = "auto",
    solver: Solver = None,
    device: Device = None,
    check: Check = False,
    explain: Explain = False,
    dry_run: DryRun = False,
    repeat: Repeat = 1,
    tune: Tune = False,
    budget: Budget = None,
    max_memory: Budgeted = None,
    json: Json = False,
    report_file: Report = None,
    compress: Compress = "none",
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Filter an image, a volume or a signal, as scipy.ndimage does.

    \b
    Examples:
      clconv filter scan.h5::volume --gaussian 1,2,2 --dtype uint16 -o smooth.h5 --compress zstd
      clconv filter frames.npy sobel.csv --axes 1,2 --mode nearest -o edges.npy
    """
    from clconv.commands import filter as command
    from clconv.describe.filter import Options

    if sum(each is not None for each in (second, kernel, gaussian, box)) != 1:
        raise InputError("Give one kernel: a file after the input, --kernel, --gaussian or --box.")
    require_output(output, dry_run)
    along = None if axes is None else flags.numbers("--axes", axes)
    command.apply(
        input,
        second if kernel is None else kernel,
        None if gaussian is None else flags.reals("--gaussian", gaussian),
        None if box is None else flags.numbers("--box", box),
        output,
        Options(mode, cval, flags.numbers("--origin", origin), along, dtype, precision, correlate),
        settings_in(context),
    )


@app.command()
def transpose(
    context: typer.Context,
    input: Annotated[str, Argument(metavar="INPUT", help="The array, as FILE or FILE::NAME.")],
    output: Output = None,
    in_place: Annotated[bool, Option("--in-place", help="Change INPUT itself: an npy or HDF5 file.")] = False,
    resume: Annotated[bool, Option("--resume", help="Finish an --in-place job that was stopped.")] = False,
    axes: Annotated[str | None, valued("N,N...", "The new order of the axes; reversed unless told.")] = None,
    conjugate: Annotated[bool, Option("--conjugate", help="Conjugate complex numbers.")] = False,
    scale: Annotated[str | None, valued("X", "Then multiply by this number, such as 0.5 or 2j.")] = None,
    algo: Annotated[str, valued("NAME", "auto, inplace or copy: how the device's memory is used.")] = "auto",
    solver: Solver = None,
    device: Device = None,
    check: Annotated[bool, Option("--check", help="Compare with NumPy.")] = False,
    explain: Explain = False,
    dry_run: DryRun = False,
    repeat: Repeat = 1,
    tune: Tune = False,
    budget: Budget = None,
    max_memory: Budgeted = None,
    json: Json = False,
    report_file: Report = None,
    compress: Annotated[
        str | None, valued("NAME", "For HDF5 output: none, gzip, lzf or zstd; else the input's.")
    ] = None,
    force: Force = False,
    quiet: Quiet = False,
) -> None:
    """Permute the axes of INPUT, as numpy.transpose does.

    \b
    Examples:
      clconv transpose scan.h5::frames --axes 1,2,0 -o out.h5
      clconv transpose huge.npy --in-place
    """
    from clconv.commands.transpose import Command
    from clconv.describe.transpose import Options

    if resume and not in_place:
        raise InputError("--resume finishes an --in-place job. Give both flags.")
    if in_place and output is not None:
        raise InputError("Give either -o or --in-place, not both.")
    if output is None and not (in_place or dry_run):
        raise InputError("Say where the result goes, as in -o out.npy, or add --in-place or --dry-run.")
    order = None if axes is None else flags.axes(axes)
    factor = None if scale is None else flags.number("--scale", scale)
    command = Command(Options(order, conjugate, factor), settings_in(context))
    if in_place:
        command.over_itself(input, resume)
    else:
        command.to_output(input, output)


def require_output(output: str | None, dry_run: bool) -> None:
    if output is None and not dry_run:
        raise InputError("Say where the result goes, as in -o out.npy, or add --dry-run.")


def settings_in(context: typer.Context) -> "Settings":
    """The values of the flags that all jobs share."""
    from clconv.commands.shared import Settings

    given = {field.name: context.params[field.name] for field in fields(Settings) if field.name != "command"}
    given["command"] = report.printable(shlex.join(["clconv", *context.obj]))
    if given["tune"] and given["dry_run"]:
        raise InputError("--tune runs kernels, and --dry-run runs none. Give one, or use `clconv tune`.")
    if given["budget"] is not None and not given["tune"]:
        raise InputError("--budget is the time for --tune. Give both flags.")
    given["max_memory"], given["budget"] = memory_in(given["max_memory"]), seconds_in(given["budget"])
    if given["report_file"] is not None:
        given["report_file"] = Path(given["report_file"])
    return Settings(**given)


def memory_in(text: str | None) -> int | None:
    return None if text is None else flags.size("--max-memory", text)


def seconds_in(text: str | None) -> float | None:
    return None if text is None else flags.seconds("--budget", text)


@app.command()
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


@app.command()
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


@app.command()
def devices(json: Json = False) -> None:
    """List the OpenCL devices, and try a kernel on each."""
    from clconv.api.devices import devices as survey
    from clconv.report import listings
    from clconv.runtime.discovery import install_advice

    found = survey()
    if json:
        report.show_json({"devices": [asdict(device) for device in found]})
    elif found:
        listings.show_devices(found)
    if not any(device.usable for device in found):
        raise Error(f"No usable OpenCL device was found. {install_advice()}")


@app.command()
def info(
    file: Annotated[str, Argument(metavar="FILE", help="An npy, npz, HDF5 or safetensors file.")],
    json: Json = False,
) -> None:
    """List the tensors in FILE, without reading their data."""
    from clconv import files
    from clconv.report import listings

    path, name = files.split(file)
    tensors = files.list_tensors(path) if name is None else [files.look_up(path, name)]
    records = [listings.tensor_record(tensor) for tensor in tensors]
    if json:
        report.show_json({"file": str(path), "file_type": files.format_of(path).TITLE, "tensors": records})
    else:
        listings.show_tensors(records)


def invoke(arguments: list[str]) -> int:
    """Run a command and give its exit code. A failure or a warning is one line on stderr."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: report.say(f"Warning: {message}")
            code = int(app(arguments, prog_name="clconv", standalone_mode=False, obj=arguments) or 0)
    except typer.TyperException as error:
        report.say(f"Error: {error.format_message().rstrip('.')}. See --help.")
        return error.exit_code
    except Interrupted as interrupt:
        report.say(str(interrupt))
        return INTERRUPTED
    except Error as error:
        report.say(f"Error: {error}")
        return error.exit_code
    except MemoryError:
        report.say("Error: This machine ran out of memory. Close other programs, or split the input.")
        return Error.exit_code
    except OSError as error:
        report.say(f"Error: {error}. Check the disk and the permissions.")
        return Error.exit_code
    except KeyboardInterrupt:
        code = INTERRUPTED
    if code == INTERRUPTED:
        report.say("Interrupted.")
    return code


def main() -> NoReturn:
    # Leaving by an exception removes a half-written draft, where the default action would not.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may hold letters that the locale lacks
    code = invoke(sys.argv[1:])
    if code == INTERRUPTED:
        sys.stdout.flush()
        os._exit(code)  # a kernel cannot be stopped, and an orderly exit would wait for it
    sys.exit(code)
