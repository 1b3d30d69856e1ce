"""What `run` and `filter` share: from a file, in blocks that fit, to a file."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

from clconv import reference, report, selector
from clconv.commands import shared
from clconv.errors import CheckFailed
from clconv.files import output, values
from clconv.files.inherit import Origin
from clconv.files.tensor import Leeway, Tensor, flat_bytes
from clconv.job.memory import default_budget
from clconv.job.sums import SumJob
from clconv.problem import Conv, Filter
from clconv.report import jobs
from clconv.stream.blocks import Blocks, tracks_of
from clconv.stream.cutting import Cutter
from clconv.stream.pipeline import Pipeline
from clconv.timing import Timeline


class Command:
    """One use of either command. Whatever can be refused without a device is refused before one is opened."""

    def __init__(self, kind: type[Conv | Filter], destination: str | None, settings: shared.Settings) -> None:
        self.destination, self.settings, self.timeline = destination, settings, Timeline()
        self.wanted = selector.wish(settings.algo, settings.solver, kind)
        self.compression = output.compression_named(settings.compress)

    def carry_out(
        self,
        problem: Conv | Filter,
        inputs: Sequence[Tensor],
        job_for: Callable[..., SumJob[Any]],
        outside: float = 0,
    ) -> None:
        """`inputs` are all that the job reads, the one that is cut first."""
        settings, source, target = self.settings, inputs[0], None
        if self.destination is not None:
            nbytes = problem.tensor_bytes["output"]
            target = output.prepare(
                self.destination, inputs, nbytes, settings.force, self.compression, settings.command
            )
        shared.check_report(settings, [each.path for each in (*inputs, target) if each])

        context = shared.open_device(settings, self.timeline)
        with self.timeline.stage("plan"):
            budget = default_budget() if settings.max_memory is None else settings.max_memory
            to_hdf5 = target is not None and target.dataset is not None
            cutter = Cutter(problem, context.device, budget, source, outside, to_chunks=to_hdf5)
            cut = cutter.cut(only_to_fit=settings.repeat > 1)  # repeated passes are to time the whole problem
            job = job_for(cut.blocks.problem, context, self.wanted, cut.device)
        shared.tune(settings, job, self.timeline)

        pipeline = Pipeline(cut, job, self.timeline, settings.repeat, settings.check)
        record: report.Record = {}
        try:
            if target and not settings.dry_run:
                self._stream(pipeline, source, target)
                record["output"] = target.label
        except CheckFailed:
            self._publish(pipeline, record)
            raise
        self._publish(pipeline, record)

    def _stream(self, pipeline: Pipeline, source: Tensor, target: output.Output) -> None:
        blocks, problem = pipeline.blocks, pipeline.blocks.whole
        is_cut = len(blocks) > 1
        leeway = Leeway(target.path.resolve().parent if is_cut else None, pipeline.cut.cache_bytes)
        chunks = target.chunks_for(
            blocks.sides, problem.output_shape, problem.dtype, chunks_of(blocks, source)
        )
        with ExitStack() as closing:
            with self.timeline.stage("read"):
                fill = closing.enter_context(values.filling(source, leeway))
            title = "Filtering" if isinstance(problem, Filter) else "Convolving"
            advance = closing.enter_context(
                report.progress(title, is_cut and not self.settings.quiet, source.nbytes)
            )
            origin = Origin(source, kept_axes(problem), computed=True)
            write = closing.enter_context(target.writing(problem.output_shape, problem.dtype, chunks, origin))
            pipeline.run(fill, lambda box, array: write(box, flat_bytes(array)), advance)
            with self.timeline.stage("write"):
                closing.close()

    def _publish(self, pipeline: Pipeline, record: report.Record) -> None:
        settings = self.settings
        record = jobs.sum_record(pipeline.job, pipeline.blocks) | record
        if settings.explain:
            record |= jobs.ranking_record(pipeline.job.ranking)
        if settings.check and not settings.dry_run:
            record |= jobs.check_record(reference.together(pipeline.checks))
        shared.publish(settings, record, self.timeline)


def kept_axes(problem: Conv | Filter) -> list[int | None]:
    """For each axis of the output, the input's axis whose positions it still has."""
    kept = {
        each.target: each.source
        for each in tracks_of(problem)
        if each.axis.outputs == each.axis.size and each.axis.stride == 1
    }
    return [*map(kept.get, range(len(problem.output_shape)))]


def chunks_of(blocks: Blocks, source: Tensor) -> tuple[int, ...] | None:
    """The input's chunks, where the output has the same shape."""
    return source.chunks if blocks.whole.output_shape == source.shape else None
