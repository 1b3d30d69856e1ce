"""`clconv.devices`."""

from clconv.device import DeviceStatus


def devices() -> list[DeviceStatus]:
    """This machine's OpenCL devices, best first, each tried by building and running a kernel.

    >>> [device.usable for device in devices() if device.default]
    [True]
    """
    from clconv.runtime.survey import survey

    return survey()
