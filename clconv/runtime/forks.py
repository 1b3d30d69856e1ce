"""A driver's threads and locks do not survive a fork, so a copy of a process that used one would hang."""

import os

from clconv.errors import Error

claimant: list[int] = []


def claim_drivers() -> None:
    """Call this before anything that may reach a driver, or wait for a thread that does."""
    if not claimant:
        claimant.append(os.getpid())
    if claimant[0] != os.getpid():
        raise Error(
            "This process is a fork of one that has used OpenCL, which drivers do not survive. Start it with "
            'multiprocessing.get_context("spawn"), or use threads.'
        )
