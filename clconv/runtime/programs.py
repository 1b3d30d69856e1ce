"""Build programs, and keep them in memory and on disk."""

import re
import threading
from contextlib import AbstractContextManager, suppress
from typing import Any

from clconv.device import Device
from clconv.errors import ignoring
from clconv.runtime import binaries
from clconv.runtime.cache import Cache
from clconv.runtime.opencl import cl, driver_errors

PROGRAMS_IN_MEMORY = 128
POCL_RETRIES = 3
OPTIONS = "-cl-std=CL1.2 -w"
BUILD_SECONDS, LOAD_SECONDS = 0.5, 0.02  # roughly, on any driver
# See ops/gemm/wgmma/ptx.cl.
MARK = b"//sm_90a "

BUILDING = threading.Lock()


class Programs:
    """Those of one device, by their text."""

    def __init__(self, context: cl.Context, handle: cl.Device, device: Device) -> None:
        self.context, self.handle, self.device = context, handle, device
        self._built = Cache[cl.Program](PROGRAMS_IN_MEMORY)

    def get(self, text: str) -> cl.Program:
        if program := self._built.get(text):
            return program
        with BUILDING, quiet_compiler(), driver_errors("building a kernel"):
            return self._built.get(text) or self._built.put(text, self._unlocked(text))

    def seconds_to_get(self, text: str) -> float:
        if text in self._built:
            return 0
        return LOAD_SECONDS if binaries.has(self._key(text)) else BUILD_SECONDS

    def _key(self, text: str) -> str:
        return "\n".join([self.device.platform, self.device.name, self.device.driver, OPTIONS, text])

    def _unlocked(self, text: str) -> cl.Program:
        """NVIDIA's binaries are PTX text. Marked instructions in that need a second build."""
        program = self._load_or_build(text)
        if MARK.decode() not in text:
            return program
        ptx = program.binaries[program.devices.index(self.handle)].rstrip(b"\0")
        if MARK not in ptx:
            return program
        return self._build([self.handle], [unlocked(ptx)])

    def _load_or_build(self, text: str) -> cl.Program:
        from pyopencl.characterize import has_src_build_cache

        if has_src_build_cache(self.handle):
            # PoCL 5 fails a build while another process puts the same program into its cache.
            for _ in range(POCL_RETRIES if self.device.is_pocl else 0):
                with suppress(cl.Error):
                    return self._build(text)
            return self._build(text)
        if binary := binaries.load(self._key(text)):
            with suppress(cl.Error):
                return self._build([self.handle], [binary])
        program = self._build(text)
        binaries.store(self._key(text), program.binaries[program.devices.index(self.handle)])
        return program

    def _build(self, *origin: Any) -> cl.Program:
        program = cl.Program(self.context, *origin)
        program.build(OPTIONS, [self.handle])
        return program


def unlocked(ptx: bytes) -> bytes:
    """Warpgroups trade registers only where the assembler is told how many work-groups share them."""
    ptx = re.sub(rb"\.target sm_90\b", b".target sm_90a", ptx)
    return ptx.replace(MARK, b"").replace(b".reqntid", b".minnctapersm 1\n.reqntid")


def quiet_compiler() -> AbstractContextManager[None]:
    """Some drivers write a log even when all is well."""
    return ignoring(cl.CompilerWarning)
