"""What the commands that run a job have in common."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from clconv import report
from clconv.errors import Error, InputError, one_of
from clconv.files import atomic
from clconv.job.base import Job
from clconv.job.memory import check_triable
from clconv.report import jobs
from clconv.selector.knowledge import knowledge_of
from clconv.timing import Timeline

if TYPE_CHECKING:
    from clconv.runtime.context import Context

REPORT_SUFFIXES = (".csv", ".json")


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
    tune: bool
    budget: float | None
    command: str  # all of it, as it could be typed again


def check_new_file(flag: str, path: Path | None, force: bool, in_use: Iterable[Path], *suffixes: str) -> None:
    """Refuse a flag's file before any work is done for it."""
    if path is None:
        return
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{flag} takes a file whose name ends in {one_of(suffixes)}, not {path}.")
    atomic.check_writable(path)
    if path.resolve() in [each.resolve() for each in in_use]:
        raise InputError(f"{flag} {path} would replace one of the job's own files. Choose another file.")
    if path.exists() and not force:
        raise InputError(f"{path} exists. Add --force to replace it, or choose another {flag}.")


def check_report(settings: Settings, tensor_files: list[Path]) -> None:
    check_new_file("--report", settings.report_file, settings.force, tensor_files, *REPORT_SUFFIXES)


def save_report(path: Path, record: report.Record, rows: Sequence[report.Record]) -> None:
    text = report.csv_text(rows) if path.suffix.lower() == ".csv" else report.json_text(record)
    with atomic.replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def open_device(settings: Settings, timeline: Timeline) -> Context:
    with timeline.stage("open device"):
        from clconv.runtime import discovery

        context = discovery.open_device(settings.device)
        knowledge_of(context.device)
        return context


def tune(settings: Settings, job: Job[Any], timeline: Timeline) -> None:
    """Answer --tune. What keeps a job from being tuned does not keep it from running."""
    if not settings.tune:
        return
    from clconv.trials.lab import Lab
    from clconv.trials.search import USUAL_SECONDS, Search

    with timeline.stage("tune"):
        search = Search(job.problem, job.device, job.wanted)
        try:
            check_triable(job.problem, job.device)
            with Lab(job.context) as lab, report.progress("Tuning", not settings.quiet) as advance:
                search.run(lab, settings.budget or USUAL_SECONDS, advance)
        except Error as error:
            warnings.warn(f"--tune stops here. {error}", stacklevel=1)
        job.adopt(search.ranking)


def publish(settings: Settings, record: report.Record, timeline: Timeline) -> None:
    record = record | jobs.timing_record(timeline)
    if settings.dry_run:
        record |= {"kernel_ms": None, "stages": []}
    elif settings.report_file is not None:
        save_report(settings.report_file, record, jobs.stage_rows(record))
    if settings.json:
        report.show_json(record)
    elif not settings.quiet:
        jobs.show_job(record)
