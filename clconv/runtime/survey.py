"""Try every device, each in a process of its own, so that a driver's crash or hang hides no other."""

from contextlib import ExitStack, closing, suppress

from clconv.child import Child, failure_of
from clconv.device import DeviceStatus
from clconv.errors import Error
from clconv.runtime import discovery

PATIENCE_SECONDS = 60


def survey() -> list[DeviceStatus]:
    devices = [device for device, _ in discovery.find()]
    with ExitStack() as children:
        probes = [
            children.enter_context(closing(Child())).begin(PATIENCE_SECONDS, probe, index)
            for index in range(len(devices))
        ]
        errors = list(map(failure_of, probes))
    default = None
    with suppress(Error):
        default = next((index for index in discovery.matching(None) if errors[index] is None), None)
    return [
        DeviceStatus(**vars(device), index=index, usable=error is None, default=index == default, error=error)
        for index, (device, error) in enumerate(zip(devices, errors, strict=True))
    ]


def probe(index: int) -> None:
    discovery.open_index(index)
