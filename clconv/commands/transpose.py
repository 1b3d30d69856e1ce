"""`clconv transpose`: into another tensor, or over the same one."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from clconv import files, reference, report, selector
from clconv.commands import shared
from clconv.describe.transpose import Options, describe
from clconv.errors import InputError, shape_text
from clconv.files import atomic, hdf5, npy, npy_header, output
from clconv.files.tensor import Tensor
from clconv.job.memory import default_budget
from clconv.problem import Transpose
from clconv.report import jobs
from clconv.stream import in_place
from clconv.stream.copying import Copying
from clconv.stream.journal import Journal, Phase, State, path_for
from clconv.stream.worker import Advance, Worker
from clconv.timing import Timeline

BEST_COMPRESSION = 1000  # about gzip's


class Command:
    """One use of the command. Whatever can be refused without a device is refused before one is opened."""

    def __init__(self, options: Options, settings: shared.Settings) -> None:
        self.options, self.settings, self.timeline = options, settings, Timeline()
        self.wanted = selector.wish(settings.algo, settings.solver, Transpose)
        self.compression = output.compression_named(settings.compress)

    def to_output(self, spec: str, destination: str | None) -> None:
        tensor = files.locate(spec)
        problem, target = self._describe(tensor), None
        if destination is not None:
            nbytes = self._room_for(tensor, files.split(destination)[0])
            force, command = self.settings.force, self.settings.command
            target = output.prepare(
                destination, [tensor], nbytes, force, self.compression, command, ", or use --in-place"
            )
            target.check_type(tensor.dtype)
        self._copy(tensor, problem, target)

    def over_itself(self, spec: str, resume: bool) -> None:
        path, _ = files.split(spec)
        with ExitStack() as held:
            begun = None
            with files.reading(path):
                if path.is_file():
                    admit_readers = held.enter_context(atomic.claimed(path))
                    if npy.is_or_was_one(path):
                        begun = in_place.pending(path) if resume else None
                    else:
                        admit_readers()
            if begun:
                self._resume(path, *begun)
                return
            tensor = files.locate(spec)
            if resume:
                self._report_nothing_to_resume(tensor)
                return
            problem, kind = self._describe(tensor), files.format_of(path)
            if kind is not npy and kind is not hdf5:
                raise InputError(f"--in-place takes npy and HDF5 files, but {path} is {kind.TITLE}. Use -o.")
            if kind is npy and problem.nbytes:
                self._begin(tensor, problem)
            else:
                # HDF5 cannot be reshaped safely where it lies, and an empty array is only a header.
                admit_readers()
                room = self._room_for(tensor, path)
                target = output.prepare(tensor.label, [], room, True, self.compression, self.settings.command)
                self._copy(tensor, problem, target)

    def _describe(self, tensor: Tensor) -> Transpose:
        problem = describe(tensor, self.options)
        return problem.stored_as(range(len(tensor.shape))[::-1]) if tensor.fortran_order else problem

    def _room_for(self, tensor: Tensor, destination: Path) -> int:
        """Data that stays compressed takes about what it took, unless most of it was never written."""
        is_hdf5 = tensor.chunks and destination.suffix.lower() not in npy.SUFFIXES
        if not (is_hdf5 and tensor.compression and self.compression != "none"):
            return tensor.nbytes
        return min(tensor.nbytes, max(2 * tensor.path.stat().st_size, tensor.nbytes // BEST_COMPRESSION))

    def _worker(self, problem: Transpose) -> Worker:
        settings = self.settings
        budget = default_budget() if settings.max_memory is None else settings.max_memory
        context = shared.open_device(settings, self.timeline)
        return Worker(problem, context, self.wanted, budget, self.timeline, settings.check, settings.repeat)

    def _copy(self, tensor: Tensor, problem: Transpose, target: output.Output | None) -> None:
        shared.check_report(self.settings, [each.path for each in (tensor, target) if each])
        worker = self._worker(problem)
        copying = Copying(worker, tensor, compresses=self.compression not in (None, "none"))
        record = {"input_shape": [*tensor.shape], "blocks": copying.blocks}

        def run(advance: Advance) -> None:
            if target:  # a dry run needs none
                copying.run(target, advance)

        self._carry_out(worker, record, target.label if target else None, run)

    def _begin(self, tensor: Tensor, problem: Transpose) -> None:
        if self.compression not in (None, "none"):
            raise InputError(f"{tensor.path} is an npy file, which has no compression. Leave --compress out.")
        shared.check_report(self.settings, [tensor.path])
        atomic.check_writable(path_for(tensor.path))
        # A job that never touched the file is replaced. One that lacks only its last step would be undone.
        if (begun := in_place.pending(tensor.path)) and begun[1].phase is Phase.DONE:
            raise InputError(f"{tensor.path} is an unfinished transpose: {npy.resume_advice(tensor.path)}")
        worker = self._worker(problem)
        job = in_place.InPlace(worker, tensor.path, *in_place.draw_up(worker, tensor))

        def run(advance: Advance) -> None:
            job.begin()
            job.run(advance)

        self._carry_out(worker, self._journal_record(job, tensor.shape), tensor.label, run)

    def _resume(self, path: Path, journal: Journal, state: State) -> None:
        shared.check_report(self.settings, [path])
        problem = in_place.problem_of(journal.terms)
        shape, fortran_order, dtype = npy_header.parse(journal.terms.old_header.encode("latin-1"))
        asked = self._describe(Tensor(path, None, shape, dtype, fortran_order=fortran_order))
        options = self.options
        given = {
            "axes": options.axes is not None,
            "conjugate": options.conjugate,
            "scale": options.scale is not None,
        }
        for name in filter(given.get, given):
            if getattr(asked, name) != getattr(problem, name):
                raise InputError(f"{path} was begun with another --{name}. Leave it out to finish that job.")
        worker = self._worker(problem)
        job = in_place.InPlace(worker, path, journal, state)
        self._carry_out(worker, self._journal_record(job, shape), str(path), job.run)

    def _journal_record(self, job: in_place.InPlace, shape: tuple[int, ...]) -> report.Record:
        return {"input_shape": [*shape], "blocks": job.blocks, "journal_bytes": job.journal.nbytes}

    def _carry_out(
        self, worker: Worker, record: report.Record, label: str | None, run: Callable[[Advance], object]
    ) -> None:
        settings, largest = self.settings, next(iter(worker.jobs.values()))
        shared.tune(settings, largest, self.timeline)
        if settings.explain:
            record |= jobs.ranking_record(largest.ranking)
        if not settings.dry_run:
            shown = not settings.quiet and record["blocks"] > 1
            with report.progress("Transposing", shown, worker.problem.nbytes) as advance:
                run(advance)
            record["output"] = label
            if settings.check:  # a block that fails it stops the job
                record |= jobs.check_record(reference.Check(0.0, worker.checked_items, None))
        shared.publish(
            settings, jobs.transpose_record(worker.problem, [*worker.jobs.values()]) | record, self.timeline
        )

    def _report_nothing_to_resume(self, tensor: Tensor) -> None:
        if self.settings.json:
            report.show_json(jobs.idle_record(tensor) | jobs.timing_record(self.timeline))
        elif not self.settings.quiet:
            report.say(f"{tensor.label} has no unfinished transpose, and stays {shape_text(tensor.shape)}.")
