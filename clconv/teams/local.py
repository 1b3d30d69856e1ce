"""A cluster of processes on this machine, for `--workers`."""

import json
import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import pairwise
from typing import Any

import psutil

from clconv.errors import Error, InputError, first_line, import_extra

LOOPBACK = "127.0.0.1"
MOST_WORKERS_PER_CORE = 4
CORES = "CLCONV_WORKER_CORES"  # the variable that tells the workers theirs
POCL_THREADS = ("POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT")  # from version 4 on, and before


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else range(os.cpu_count() or 1))


def dask_setup(worker: Any) -> None:
    """Dask calls this in each new worker. Without cores of its own, a CPU runtime would take them all."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the client to answer
    own = json.loads(os.environ[CORES])[worker.name]
    os.environ.update(dict.fromkeys(POCL_THREADS, str(len(own))))
    for thread in psutil.Process().threads() if hasattr(os, "sched_setaffinity") else ():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(thread.id, own)


def shared_out(cores: list[int], workers: int) -> list[list[int]]:
    starts = [number * len(cores) // workers for number in range(workers + 1)]
    return [cores[first : max(end, first + 1)] for first, end in pairwise(starts)]


@contextmanager
def started(workers: int, cores: list[int] | None = None) -> Iterator[str]:
    """The scheduler's address. The workers share these cores, or all."""
    distributed = import_extra("distributed", "dask")
    if workers > (most := MOST_WORKERS_PER_CORE * len(usable_cores())):
        raise InputError(f"--workers takes up to {most} on this machine, not {workers}.")
    try:
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=LOOPBACK,
            dashboard_address=f"{LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # the blocks keep within --max-memory by themselves
            silence_logs=logging.CRITICAL,
            preload=[__name__],
            env={CORES: json.dumps(shared_out(cores or usable_cores(), workers))},
        )
    except (OSError, RuntimeError) as error:
        raise Error(f"The workers did not start ({first_line(error)}). Try fewer --workers.") from error
    with cluster:
        yield cluster.scheduler_address
