"""The samples, and the commands that their README gives."""

import runpy
import shlex
from pathlib import Path

import numpy as np
from support import ROOT

from clconv import files
from clconv.files import values

SAMPLES = ROOT / "samples"


def test_the_readmes_commands_run(clconv):
    Path("samples").symlink_to(SAMPLES)
    Path("out").mkdir()
    lines = (SAMPLES / "README.md").read_text().replace("\\\n", "").splitlines()
    commands = [
        shlex.split(line)[1:] for line in lines if line.startswith("clconv ") and "resnet18" not in line
    ]
    assert len(commands) >= 8
    for arguments in commands:
        outcome = clconv("", *arguments)
        assert (outcome.code, outcome.err) == (0, ""), arguments


def test_the_script_makes_the_samples_that_are_committed(tmp_path):
    runpy.run_path(str(SAMPLES / "make.py"))["main"](tmp_path)
    made = [tensor for path in tmp_path.iterdir() for tensor in files.list_tensors(path)]
    assert len(made) == 9
    for tensor in made:
        committed = files.locate(tensor.label.replace(str(tmp_path), str(SAMPLES)))
        np.testing.assert_allclose(values.read(tensor), values.read(committed), atol=1e-6)
