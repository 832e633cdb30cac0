"""Running the test stages on built files, on one target. Nothing is compiled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cubake import files
from cubake.check.hardware import probe
from cubake.check.stage import run_stage
from cubake.errors import CubakeError, InputError, Interrupted, suggest
from cubake.journal import Journal
from cubake.pipeline.inputs import gather
from cubake.pipeline.matching import why_unfit
from cubake.pipeline.testbed import Testbed
from cubake.pipeline.workfolder import work_folder
from cubake.plan import verdicts
from cubake.plan.job import Job
from cubake.plan.verdicts import StageResult, TargetResult, TestedFile
from cubake.redaction import redact
from cubake.report.tests import as_junit, as_markdown
from cubake.spec.recipe import Stage
from cubake.store.built import BuiltFile

_CHECK = "check"
"""The stage of a recipe that has none."""


@dataclass(frozen=True)
class Tester:
    bed: Testbed

    def run(self, jobs: Sequence[Job]) -> TargetResult:
        known = {stage.name for job in jobs for stage in job.settings.test}
        for name in (name for name in self.bed.target.stages or () if known and name not in known):
            self.bed.context.watcher.warn(
                f"{self.bed.name} has no stage {name!r}; {suggest(name, known)}"
            )
        try:
            result, variables = probe(
                self.bed.name, self.bed.target, self.bed.workspace.catalog.hardware
            )
        except CubakeError as error:
            return TargetResult(target=self.bed.name, error=str(error))
        tested = [
            self._test(job, file, result.arch, variables)
            for job in jobs
            for file in self.bed.built[job]
            if file.artifact.kind in ("wheel", "conda")
        ]
        return result.model_copy(update={"artifacts": tuple(tested)})

    def _test(
        self, job: Job, file: BuiltFile, arch: str | None, variables: Mapping[str, str]
    ) -> TestedFile:
        context, name = self.bed.context, file.file.name
        record = {"job": job.id, "path": file.artifact.path, "sha256": file.artifact.sha256}
        if reason := why_unfit(job, lambda: self.bed.binaries(file), arch):
            return TestedFile.model_validate({**record, "status": "unfit", "reason": reason})
        log = f"{verdicts.FOLDER}/{self.bed.name}/{name}.log"
        journal = Journal(
            f"{name} on {self.bed.name}", context.watcher, context.options.output / log
        )
        work = work_folder(job, context.cache)
        with context.cache.exclusive(work):
            files.remove(work)
            stages = list(self._stages(job, file, variables, journal))
            statuses = {stage.status for stage in stages}
            status = next((s for s in ("failed", "flaky") if s in statuses), "passed")
            if status != "failed":
                files.remove(work)
        error = next((f"{s.name}: {s.error}" for s in stages if s.status == "failed"), "")
        context.watcher.done(journal.subject, status, error)
        return TestedFile.model_validate({**record, "status": status, "stages": stages, "log": log})

    def _stages(
        self, job: Job, file: BuiltFile, variables: Mapping[str, str], journal: Journal
    ) -> Iterator[StageResult]:
        wanted, failed = self.bed.target.stages, ""
        inputs = gather(job, self.bed.context, journal)
        stages = [stage for stage in job.settings.test if wanted is None or stage.name in wanted]
        for stage in stages or [_as_stage(job)]:
            if failed:
                yield StageResult(name=stage.name, status="skipped", error=f"{failed} failed")
                continue
            journal.stage(stage.name)
            try:
                box = self.bed.install(inputs, stage, file, journal, imports=not stages)
                box.env |= {**variables, **self.bed.target.env}
                result = run_stage(inputs.job, stage, self.bed.values(box), box, journal)
            except (Interrupted, InputError):
                raise
            except CubakeError as error:
                journal.write(f"error: {error}")
                result = StageResult(name=stage.name, status="failed", error=redact(str(error)))
            failed = stage.name * (result.status == "failed")
            yield result


def save_result(result: TargetResult, output: Path) -> None:
    """With what an earlier run on this target found of other files."""
    path = output / verdicts.FOLDER / f"{result.target}.json"
    earlier = verdicts.read_result(path).artifacts if path.exists() else ()
    merged = {file.path: file for file in (*earlier, *result.artifacts)}
    whole = result.model_copy(update={"artifacts": tuple(merged.values())})
    files.write_text(path, whole.model_dump_json(indent=2) + "\n")
    files.write_text(path.with_suffix(".xml"), as_junit(whole))
    files.write_text(path.with_suffix(".md"), as_markdown(whole))


def _as_stage(job: Job) -> Stage:
    check = job.settings.check
    command = "\n".join(f"(\n{command}\n)" for command in check.commands) or "true"
    return Stage(name=_CHECK, command=command, requires=check.requires, network=False)
