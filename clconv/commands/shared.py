"""What the commands that run a job have in common."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from clconv import report
from clconv.errors import InputError
from clconv.files import atomic
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.context import Context


@dataclass(frozen=True)
class Settings:
    """The shared flags, as `--help` explains them."""

    algo: str
    solver: str | None
    device: str | None
    check: bool
    explain: bool
    dry_run: bool
    repeat: int
    max_memory: int | None
    json: bool
    report_file: Path | None
    compress: str | None
    force: bool
    quiet: bool


def check_report(settings: Settings, tensor_files: list[Path]) -> None:
    path = settings.report_file
    if path is None:
        return
    if path.suffix.lower() not in (".csv", ".json"):
        raise InputError(f"--report takes a file whose name ends in .csv or .json, not {path}.")
    atomic.check_writable(path)
    if path.resolve() in [each.resolve() for each in tensor_files]:
        raise InputError(f"--report {path} would replace one of the job's tensors. Choose another file.")
    if path.exists() and not settings.force:
        raise InputError(f"{path} exists. Add --force to replace it, or choose another --report.")


def open_device(settings: Settings, timeline: Timeline) -> Context:
    with timeline.stage("open device"):
        from clconv.runtime import discovery

        return discovery.open_device(settings.device)


def publish(settings: Settings, record: report.Record, timeline: Timeline) -> None:
    record = record | report.timing_record(timeline)
    if settings.dry_run:
        record |= {"kernel_ms": None, "stages": []}
    elif settings.report_file is not None:
        write = report.csv_text if settings.report_file.suffix.lower() == ".csv" else report.json_text
        with atomic.replacing(settings.report_file) as draft:
            draft.write_text(write(record), encoding="utf-8")
    if settings.json:
        report.show_json(record)
    elif not settings.quiet:
        report.show_job(record)
