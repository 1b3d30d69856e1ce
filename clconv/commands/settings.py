"""The flags that all jobs share."""

from dataclasses import dataclass
from pathlib import Path

from clconv.errors import InputError


@dataclass(frozen=True)
class Settings:
    """As `--help` explains them."""

    algo: str
    solver: str | None
    device: str | None
    workers: int | None
    scheduler: str | None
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

    def __post_init__(self) -> None:
        if self.tune and self.dry_run:
            raise InputError("--tune runs kernels, and --dry-run runs none. Give one, or use `clconv tune`.")
        if self.budget is not None and not self.tune:
            raise InputError("--budget is the time for --tune. Give both flags.")
        if None not in (self.workers, self.scheduler):
            raise InputError(
                "--workers starts a cluster here, and --scheduler joins one. Give one of the two."
            )
