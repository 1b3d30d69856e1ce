"""`clconv run`: from files, through a plan, to a file."""

from dataclasses import dataclass
from pathlib import Path

from clconv import files, job, reference, report, selector
from clconv.describe import Options, choice, describe
from clconv.errors import Error, InputError
from clconv.files import atomic, output
from clconv.timing import Timeline


@dataclass(frozen=True)
class Request:
    """The command's arguments, as `clconv run --help` explains them."""

    tensors: dict[str, str]  # `input`, `weights` and perhaps `bias`
    output: str | None
    options: Options
    algo: str
    solver: str | None
    device: str | None
    check: bool
    explain: bool
    dry_run: bool
    repeat: int
    max_memory: int | None
    json: bool
    report: Path | None
    compress: str
    force: bool
    quiet: bool


def run(request: Request) -> None:
    timeline = Timeline()

    # Everything that can be refused without a device is refused first.
    wanted = selector.wish(request.algo, request.solver)
    compression = choice("--compress", request.compress, output.COMPRESSIONS)
    stored = {role: files.locate(spec) for role, spec in request.tensors.items()}
    problem = describe(stored["input"], stored["weights"], stored.get("bias"), request.options)
    job.check_host_memory(problem, request.max_memory)
    target = None
    if request.output is not None:
        nbytes = problem.tensor_bytes["output"]
        target = output.prepare(request.output, [*stored.values()], nbytes, request.force, compression)
    if request.report is not None:
        check_report(
            request.report, [each.path for each in (*stored.values(), target) if each], request.force
        )

    with timeline.stage("open device"):
        from clconv.runtime.discovery import open_device

        context = open_device(request.device)
    with timeline.stage("plan"):
        ranking = job.rank(problem, context, request.max_memory)
        work = job.Job(problem, context, selector.choose(ranking, wanted), named=wanted.flag is not None)
    record = report.plan_record(work) | (report.ranking_record(ranking) if request.explain else {})
    if request.dry_run or target is None:
        publish(request, record | {"kernel_ms": None, "total_ms": timeline.elapsed_ms, "stages": []})
        return

    with timeline.stage("read", sum(tensor.nbytes for tensor in stored.values())):
        arrays = {role: files.read(tensor) for role, tensor in stored.items()}
    result = work.run(arrays, timeline, request.repeat)
    fault = None
    if request.check:
        with timeline.stage("check"):
            algo = work.chosen.solver.algo
            check = reference.check(
                problem, algo, arrays["input"], arrays["weights"], arrays.get("bias"), result
            )
        record |= report.check_record(check)
        fault = check.fault
    if fault is None:
        with timeline.stage("write", result.nbytes):
            target.write(result)
        record["output"] = target.label
    publish(request, record | report.timing_record(timeline))
    if fault is not None:
        raise Error(
            f"The check failed: {fault}. Nothing was written. Try another --algo or --precision fp64."
        )


def check_report(path: Path, tensor_files: list[Path], force: bool) -> None:
    if path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"--report takes a file whose name ends in .csv or .json, not {path}.")
    atomic.check_writable(path)
    if path.resolve() in [each.resolve() for each in tensor_files]:
        raise InputError(f"--report {path} would replace one of the job's tensors. Choose another file.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Add --force to replace it, or choose another --report.")


def publish(request: Request, record: report.Record) -> None:
    if request.report is not None and not request.dry_run:
        write = report.csv_text if request.report.suffix.lower() == ".csv" else report.json_text
        with atomic.replacing(request.report) as draft:
            draft.write_text(write(record), encoding="utf-8")
    if request.json:
        report.show_json(record)
    elif not request.quiet:
        report.show_run(record)
