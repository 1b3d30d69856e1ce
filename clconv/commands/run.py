"""`clconv run`: from files, through a plan, to a file."""

from clconv import files, reference, selector
from clconv.commands import shared
from clconv.describe.conv import Options, describe
from clconv.errors import Error
from clconv.files import output
from clconv.job.conv import ConvJob
from clconv.job.memory import check_host_memory, limited
from clconv.report import jobs
from clconv.timing import Timeline


def run(
    tensors: dict[str, str], destination: str | None, options: Options, settings: shared.Settings
) -> None:
    """`tensors` names the `input`, the `weights` and perhaps the `bias`."""
    timeline = Timeline()

    # Everything that can be refused without a device is refused first.
    wanted = selector.wish(settings.algo, settings.solver)
    compression = output.compression_named(settings.compress)
    stored = {role: files.locate(spec) for role, spec in tensors.items()}
    problem = describe(stored["input"], stored["weights"], stored.get("bias"), options)
    check_host_memory(problem, settings.max_memory)
    target = None
    if destination is not None:
        nbytes = problem.tensor_bytes["output"]
        target = output.prepare(destination, [*stored.values()], nbytes, settings.force, compression)
    shared.check_report(settings, [each.path for each in (*stored.values(), target) if each])

    context = shared.open_device(settings, timeline)
    with timeline.stage("plan"):
        work = ConvJob(problem, context, wanted, limited(context.device, settings.max_memory))
    shared.tune(settings, work, timeline)
    explanation = jobs.ranking_record(work.ranking) if settings.explain else {}
    if settings.dry_run or target is None:
        shared.publish(settings, jobs.conv_record(work) | explanation, timeline)
        return

    with timeline.stage("read", sum(tensor.nbytes for tensor in stored.values())):
        arrays = {role: files.read(tensor) for role, tensor in stored.items()}
    result = work.run(arrays, timeline, settings.repeat)
    record, fault = jobs.conv_record(work) | explanation, None
    if settings.check:
        with timeline.stage("check"):
            algo = work.chosen.solver.algo
            check = reference.check(
                problem, algo, arrays["input"], arrays["weights"], arrays.get("bias"), result
            )
        record |= jobs.check_record(check)
        fault = check.fault
    if fault is None:
        with timeline.stage("write", result.nbytes):
            target.write(result)
        record["output"] = target.label
    shared.publish(settings, record, timeline)
    if fault is not None:
        raise Error(
            f"The check failed: {fault}. Nothing was written. Try another --algo or --precision fp64."
        )
