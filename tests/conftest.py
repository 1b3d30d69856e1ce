import json
import os
import shutil
import signal
import sys
from dataclasses import dataclass, replace
from math import inf
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from support import recorded_device

from clconv import cli
from clconv.api.request import CALLS
from clconv.ops.gemm import mma
from clconv.runtime import binaries
from clconv.runtime.discovery import open_device
from clconv.runtime.opencl import cl
from clconv.selector import store

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# A shell starts a job in the background with Ctrl-C ignored, which the commands under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory, pytestconfig, worker_id):
    """Each process has its own tuning records. All processes, and later runs, share the compiled programs."""
    if sys.platform == "win32":  # where links take a privilege, so only later runs do
        os.environ["CLCONV_CACHE_DIR"] = str(cache := pytestconfig.cache.mkdir(f"windows-{worker_id}"))
        for other in set(cache.iterdir()) - {binaries.directory()}:
            shutil.rmtree(other)
        return
    os.environ["CLCONV_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    binaries.directory().symlink_to(pytestconfig.cache.mkdir("programs"))


@pytest.fixture(scope="session")
def context():
    """The device under test. Where there is none, this fails."""
    return open_device()


@pytest.fixture(scope="session")
def device(context):
    """The device under test, with the portable twins for tensor cores unless it is NVIDIA's."""
    real = context.device
    if mma.is_native(real):
        return real
    instructions = recorded_device("h100").matrix_instructions
    return replace(real, features=(*real.features, "mma", "wgmma", "tma"), matrix_instructions=instructions)


@pytest.fixture
def shared_files():
    folder = Path(__file__).parents[2] / "shared" / "files"
    if not folder.is_dir():
        pytest.skip("the files that other programs wrote are kept outside the project")
    return folder


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)

    def assert_refused(self, *phrases, code=2):
        assert (self.code, self.err.count("\n")) == (code, 1), self.err
        for phrase in phrases:
            assert phrase in self.err


@pytest.fixture
def clconv(capsys, tmp_path, monkeypatch):
    """Run a command line in a folder that holds x.npy and w.npy. `more` are arguments with spaces."""
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.arange(35, dtype="f4").reshape(1, 1, 5, 7))
    np.save("w.npy", np.arange(1, 10, dtype="f4").reshape(1, 1, 3, 3))

    def run(line, *more):
        code = cli.invoke([*line.split(), *map(str, more)])
        return Outcome(code, *capsys.readouterr())

    return run


@pytest.fixture
def no_device_work(monkeypatch):
    monkeypatch.setattr("clconv.runtime.discovery.open_device", lambda *_: pytest.fail("a device was opened"))


@pytest.fixture
def no_records():
    """Start and end with no tuning records, but keep the compiled programs."""
    shutil.rmtree(store.directory(), ignore_errors=True)
    yield
    shutil.rmtree(store.directory(), ignore_errors=True)
    store.directory().unlink(missing_ok=True)


@pytest.fixture
def two_children(monkeypatch):
    """Enough to build side by side, and quick to start where many tests run at once."""
    monkeypatch.setattr("clconv.tuning.lab.MOST_CHILDREN", 2)


@pytest.fixture
def never_too_busy(monkeypatch):
    """The tuner stores its trials whatever else runs on this machine."""
    monkeypatch.setattr("clconv.tuning.stopwatch.MOST_NOISE", inf)


@pytest.fixture
def launched(context, monkeypatch):
    """The names of the kernels that have been started."""
    names, start = [], cl.enqueue_nd_range_kernel

    def note(queue, kernel, *grid):
        names.append(kernel.function_name)
        return start(queue, kernel, *grid)

    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", note)
    return names


@pytest.fixture(autouse=True)
def fresh_calls():
    """No test meets the calls that another one prepared."""
    CALLS.clear()
