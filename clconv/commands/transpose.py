"""`clconv transpose`: into another tensor, or over the same one."""

from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from clconv import files, report
from clconv.commands.base import Command, tune
from clconv.commands.settings import Settings
from clconv.describe.transpose import Options, describe
from clconv.errors import InputError, shape_text
from clconv.files import atomic, hdf5, npy, npy_header, zarr
from clconv.files.output import Form, Origin, Output
from clconv.files.tensor import Tensor
from clconv.job.memory import usable_bytes
from clconv.problem import Transpose
from clconv.problem.transpose import permuted
from clconv.report import jobs
from clconv.stream import audit, copying, in_place
from clconv.stream.journal import Journal, Phase, State, path_for
from clconv.stream.transposer import Allowance

BEST_COMPRESSION = 1000  # about gzip's
TITLE = "Transposing"


class Transposing(Command):
    def __init__(self, options: Options, settings: Settings) -> None:
        super().__init__(Transpose, settings)
        self.options = options

    def to_output(self, spec: str, destination: str | None) -> None:
        tensor = files.locate(spec)
        problem, target = self._describe(tensor), None
        if destination is not None:
            path, name = files.split(destination)
            target = self.output_at(path, name, self._room_for(tensor, path))
            target.check(problem.output_shape, tensor.dtype, [tensor], ", or use --in-place")
        self._copy(tensor, problem, target)

    def over_itself(self, spec: str, resume: bool) -> None:
        if (self.settings.workers, self.settings.scheduler) != (None, None):
            raise InputError("--in-place keeps one journal, so it runs on one device. Use -o with a cluster.")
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
                target = replace(self.output_at(path, tensor.name, self._room_for(tensor, path)), force=True)
                target.check(problem.output_shape, tensor.dtype, [])
                self._copy(tensor, problem, target)

    def _describe(self, tensor: Tensor) -> Transpose:
        problem = describe(tensor, self.options)
        return problem.stored_as(range(len(tensor.shape))[::-1]) if tensor.fortran_order else problem

    def _room_for(self, tensor: Tensor, destination: Path) -> int:
        """Data that stays compressed takes about what it took, unless most of it was never written."""
        is_packed = tensor.chunks and tensor.compression and self.compression != "none"
        to_zarr = destination.suffix.lower() in zarr.SUFFIXES or files.content_of(destination) is zarr
        to_hdf5 = not to_zarr and destination.suffix.lower() not in npy.SUFFIXES
        if not (is_packed and (to_zarr or (to_hdf5 and tensor.path.is_file()))):
            return tensor.nbytes
        return min(tensor.nbytes, max(2 * tensor.path.stat().st_size, tensor.nbytes // BEST_COMPRESSION))

    def _allowance(self, problem: Transpose) -> Allowance:
        budget = usable_bytes(self.team.device, self.team.budget)
        return Allowance(problem, self.wanted, budget, self.settings.check, self.settings.repeat)

    def _copy(self, tensor: Tensor, problem: Transpose, target: Output | None) -> None:
        self.check_report([tensor, target])
        allowance = self._allowance(problem)
        sides, chunks = copying.cut(allowance, tensor, target, self.team.wanted_blocks)
        order = copying.CopyOrder(
            tensor, partial(jobs.transpose_record, explain=self.settings.explain), allowance, sides
        )
        origin = Origin(tensor, problem.axes)
        form = Form(problem.output_shape, problem.dtype, chunks and permuted(chunks, problem.axes), origin)
        self.carry_out(order, target, form, self.tally, TITLE)
        self.tally.record |= {"input_shape": [*tensor.shape], "blocks": len(order)}
        self.publish()

    def _begin(self, tensor: Tensor, problem: Transpose) -> None:
        if self.compression not in (None, "none"):
            raise InputError(f"{tensor.path} is an npy file, which has no compression. Leave --compress out.")
        self.check_report([tensor])
        atomic.check_writable(path_for(tensor.path))
        # A job that never touched the file is replaced. One that lacks only its last step would be undone.
        if (begun := in_place.pending(tensor.path)) and begun[1].phase is Phase.DONE:
            raise InputError(f"{tensor.path} is an unfinished transpose: {npy.resume_advice(tensor.path)}")
        allowance = self._allowance(problem)
        self._move(allowance, tensor, *in_place.draw_up(allowance, tensor), is_new=True)

    def _resume(self, path: Path, journal: Journal, state: State) -> None:
        problem = audit.problem_of(journal.terms)
        shape, fortran_order, dtype = npy_header.parse(journal.terms.old_header.encode("latin-1"))
        tensor = Tensor(path, None, shape, dtype, fortran_order=fortran_order)
        self.check_report([tensor])
        asked, options = self._describe(tensor), self.options
        given = {
            "axes": options.axes is not None,
            "conjugate": options.conjugate,
            "scale": options.scale is not None,
        }
        for name in filter(given.get, given):
            if getattr(asked, name) != getattr(problem, name):
                raise InputError(f"{path} was begun with another --{name}. Leave it out to finish that job.")
        self._move(self._allowance(problem), tensor, journal, state, is_new=False)

    def _move(
        self, allowance: Allowance, tensor: Tensor, journal: Journal, state: State, is_new: bool
    ) -> None:
        settings, tally = self.settings, self.tally
        context = self.team.ask(lambda member: member.context)  # the team is in this process
        job = in_place.InPlace(allowance, context, tally, tensor.path, journal, state)
        if settings.tune:
            tune(settings, job.transposer.job, tally.timeline)
        if not settings.dry_run:
            with report.progress(TITLE, not settings.quiet and job.blocks > 1, tensor.nbytes) as advance:
                if is_new:
                    job.begin()
                job.run(advance)
            tally.record["output"] = tensor.label
        tally.record |= jobs.transpose_record(job.transposer, settings.explain)
        tally.record |= {
            "input_shape": [*tensor.shape],
            "blocks": job.blocks,
            "journal_bytes": journal.nbytes,
        }
        self.publish()

    def _report_nothing_to_resume(self, tensor: Tensor) -> None:
        if self.settings.json:
            report.show_json(jobs.idle_record(tensor) | jobs.timing_record(self.tally.timeline))
        elif not self.settings.quiet:
            report.say(f"{tensor.label} has no unfinished transpose, and stays {shape_text(tensor.shape)}.")
