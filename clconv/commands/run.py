"""`clconv run`: a network layer."""

from functools import partial

from clconv.commands import shared
from clconv.commands.sums import Command
from clconv.describe.conv import Options, describe
from clconv.files import values
from clconv.job.conv import ConvJob
from clconv.job.memory import check_parameters
from clconv.problem import Conv


def run(
    tensors: dict[str, str], destination: str | None, options: Options, settings: shared.Settings
) -> None:
    """`tensors` names the `input`, the `weights` and perhaps the `bias`."""
    command = Command(Conv, destination, settings)
    stored = {role: values.locate(spec) for role, spec in tensors.items()}
    problem = describe(stored["input"], stored["weights"], stored.get("bias"), options)
    check_parameters(problem, settings.max_memory)
    wanted = {} if settings.dry_run else {role: each for role, each in stored.items() if role != "input"}
    parameters = {role: values.read(each) for role, each in wanted.items()}
    command.carry_out(problem, [*stored.values()], partial(ConvJob, tensors=parameters))
