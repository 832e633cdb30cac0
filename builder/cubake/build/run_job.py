"""Running one job to a result: restored from the cache, built, or failed."""

import time
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path

from cubake import files, host
from cubake.build.context import Context
from cubake.build.inputs import Inputs, gather, is_sandboxed, with_image_inputs
from cubake.build.local_worker import Making
from cubake.build.work_folder import work_folder
from cubake.cache import history, results
from cubake.cache.prune import discard_damaged
from cubake.check.running import why_unchecked
from cubake.dist.entries import entry_of
from cubake.dist.write import DistFolder, image_parts
from cubake.errors import CubakeError, InputError, Interrupted
from cubake.formats import oci
from cubake.log import JobLog
from cubake.plan import images
from cubake.plan.job import Job
from cubake.plan.secrets import secrets_of
from cubake.records.manifest import Artifact, JobResult
from cubake.redaction import redact
from cubake.sandbox.saved import is_saved
from cubake.sources import lfs

_OF_THIS_RUN = (
    "status",
    "seconds",
    "started",
    "worker",
    "compiles",
    "date",
    "axes",
    "toolchain_tag",
    "uncommitted",
    "needs",
    "source",
)


class Runner:
    def __init__(
        self,
        job: Job,
        context: Context,
        output: DistFolder,
        maker: Callable[[Inputs, Context, JobLog], Making],
    ) -> None:
        self._maker = maker
        self._job = job
        self._context = context
        self._output = output
        self._making: Making | None = None
        self._uncommitted: tuple[str, ...] = ()
        self._source = ""
        self._missing_submodules: tuple[str, ...] = ()
        self._start = time.monotonic()
        self.error: CubakeError | None = None

    def run(self) -> JobResult:
        job, cache = self._job, self._context.cache
        work = work_folder(job, cache)
        with cache.exclusive(work):
            log = JobLog(
                job.id, self._context.reporter, self._output.folder / DistFolder.log_name(job)
            )
            log.hide(secrets_of(job))
            try:
                files.remove(work)  # what an earlier failure left for `cubake shell`
                result = self._attempt(log)
                files.remove(work)
                return result
            except Interrupted:
                raise
            except CubakeError as error:
                self.error = error
            except OSError as error:
                self.error = CubakeError(f"{error.filename or 'a file'}: {error.strerror or error}")
            except Exception as error:  # one job's fault, even ours, must not stop the others
                log.write(traceback.format_exc())
                self.error = CubakeError(
                    f"a fault in cubake: {error!r}", "please report it with the log"
                )
            if wrong := discard_damaged(cache):
                self.error.hint = f"{wrong[0]} is damaged; run the same command to mend it"
            if self._missing_submodules and not self.error.hint:
                self.error.hint = (
                    f"the submodule {self._missing_submodules[0]} is not initialised; if the "
                    "build needs it, run `git submodule update --init --recursive`"
                )
            log.write(f"error: {self.error}")
            reopen = f"\n  reopen: cubake shell {job.id}" * is_saved(work)
            result = self._record("failed", error=redact(log.mask(str(self.error))) + reopen)
            self._output.deliver(job, result, {})
            return result

    def _attempt(self, log: JobLog) -> JobResult:
        job, context, options = self._job, self._context, self._context.options
        if images.compiles(job) and job.cell.build_platform != host.machine():
            reason = f"{job.cell.toolchain.name} cannot cross-compile for {job.cell.platform}"
            raise InputError(reason, f"build this job on {job.cell.platform}")
        inputs = with_image_inputs(gather(job, context, log), context, log)
        self._uncommitted = inputs.uncommitted
        self._missing_submodules = inputs.missing_submodules
        self._source = inputs.source.digest
        wants_check = options.check and not job.cell.sdist  # there is no check for an sdist
        unchecked = images.why_unchecked(job) or why_unchecked(job) if wants_check else ""
        if unchecked:
            log.warn(f"{job.cell.platform} files are {unchecked}")
        checking = wants_check and not unchecked
        found = results.find(context.cache, inputs.digest(context, log)) if options.reuse else None
        if found and (found[0].checked or not checking):
            return self._restore(*found)
        self._making = making = self._maker(inputs, context, log)
        made = making.run()
        _refuse_lfs_pointers(inputs, made)
        parts = making.inputs.parts(context, log)
        result = self._record(
            "built",
            artifacts=tuple(made),
            digest=files.digest(parts),
            sandbox=is_sandboxed(context, log) and not job.settings.conda.recipe,
            checked=checking,
            unchecked=unchecked,
            toolkit=job.toolkit and job.toolkit.version,
            installed_framework=job.installed_framework and job.installed_framework.version,
        )
        by_path = {artifact.path: file for artifact, file in made.items()}
        results.save(
            context.cache,
            result,
            {**by_path, **image_parts(by_path), result.log: self._output.folder / result.log},
        )
        history.note_build(
            job, context.cache, history.LastBuild(seconds=result.seconds, inputs=parts)
        )
        self._output.deliver(job, result, by_path)
        return result

    def _restore(self, earlier: JobResult, folder: Path) -> JobResult:
        fresh = self._record("cached")
        result = earlier.model_copy(update={k: getattr(fresh, k) for k in _OF_THIS_RUN})
        files.copy(folder / result.log, self._output.folder / result.log)
        self._output.deliver(self._job, result, {a.path: folder / a.path for a in result.artifacts})
        return result

    def _record(self, status: str, **fields: object) -> JobResult:
        if making := self._making:
            fields |= {name: getattr(making, name) for name in ("compiles", "findings", "worker")}
        seconds = round(time.monotonic() - (making.began if making else self._start), 2)
        return entry_of(
            self._job,
            status,
            seconds=seconds,
            started=round(time.time() - seconds, 2),
            log=DistFolder.log_name(self._job),
            uncommitted=self._uncommitted,
            source=self._source,
            **fields,
        )


def _refuse_lfs_pointers(inputs: Inputs, made: Mapping[Artifact, Path]) -> None:
    """A pointer that only lies in the source, among test data perhaps, does no harm."""
    trees = (inputs.source, inputs.recipe_files, inputs.image_context)
    if any(lfs.find_pointers(tree.folder) for tree in trees if tree):
        for artifact, file in made.items():
            for package in oci.parts(file)[1:] if artifact.kind == "image" else [file]:
                lfs.refuse_pointers_in(package)
