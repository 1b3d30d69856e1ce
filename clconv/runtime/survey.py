"""Try every device, each in a process of its own, so that a driver's crash or hang hides no other."""

from collections.abc import Callable
from contextlib import ExitStack, closing, suppress

from clconv.child import Child
from clconv.device import Device, DeviceStatus
from clconv.errors import Error
from clconv.runtime import discovery

PATIENCE_SECONDS = 60


def survey() -> list[DeviceStatus]:
    devices = discovery.listed()
    with ExitStack() as children:
        probes = [
            children.enter_context(closing(Child())).begin(PATIENCE_SECONDS, probe, index)
            for index in range(len(devices))
        ]
        outcomes = list(map(outcome, devices, probes))
    default = None
    with suppress(Error):
        default = next((index for index in discovery.matching(None) if outcomes[index][1] is None), None)
    return [
        DeviceStatus(**vars(device), index=index, usable=error is None, default=index == default, error=error)
        for index, (device, error) in enumerate(outcomes)
    ]


def outcome(listed: Device, probed: Callable[[], Device]) -> tuple[Device, str | None]:
    try:
        return probed(), None
    except Error as error:
        return listed, str(error)


def probe(index: int) -> Device:
    """The device, with the features that only show once it is open."""
    return discovery.open_index(index).device
