"""Running the test stages on built files, on one target. Nothing is compiled."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from cubake import files, host
from cubake.check.hardware import probe
from cubake.check.selecting import CHECK, stages_for
from cubake.check.stage import run_stage
from cubake.errors import CubakeError, InputError, Interrupted
from cubake.journal import Journal
from cubake.pipeline.inputs import gather
from cubake.pipeline.matching import why_unfit
from cubake.pipeline.result_files import claim_log
from cubake.pipeline.testbed import Testbed
from cubake.pipeline.workfolder import work_folder
from cubake.plan.job import Job
from cubake.plan.secrets import secrets_of
from cubake.plan.verdicts import StageResult, TargetResult, TestedFile
from cubake.redaction import redact
from cubake.spec.recipe import Stage
from cubake.store.built import BuiltFile


@dataclass(frozen=True)
class Tester:
    """Tests built files on one target. With `allow_unfit`, it is no error if none fits it."""

    bed: Testbed
    allow_unfit: bool = False

    def run(self, jobs: Sequence[Job]) -> TargetResult:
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
        result = result.model_copy(update={"artifacts": tuple(tested)})
        if tested and result.ran_nothing and not self.allow_unfit:
            nothing = CubakeError(
                f"no file fits {self.bed.name}, so nothing was tested there",
                "build for its GPU and platform, or give --allow-unfit if that is expected",
            )
            return result.model_copy(update={"error": str(nothing)})
        return result

    def _test(
        self, job: Job, file: BuiltFile, arch: str | None, variables: Mapping[str, str]
    ) -> TestedFile:
        context, name = self.bed.context, file.file.name
        record = {"job": job.id, "path": file.artifact.path, "sha256": file.artifact.sha256}
        if reason := why_unfit(job, lambda: self.bed.binaries(file), arch):
            return TestedFile.model_validate({**record, "status": "unfit", "reason": reason})
        log = claim_log(self.bed.name, name, context.options.output)
        subject = f"{name} on {self.bed.name}"
        journal = Journal(subject, context.watcher, context.options.output / log)
        journal.hide([*self._secrets(), *secrets_of(job)])
        work = work_folder(job, context.cache)
        with context.cache.exclusive(work):
            files.remove(work)
            stages = list(self._stages(job, file, arch, variables, journal))
            statuses = {stage.status for stage in stages}
            status = next((s for s in ("failed", "flaky") if s in statuses), "passed")
            if status != "failed":
                files.remove(work)
        error = next((f"{s.name}: {s.error}" for s in stages if s.status == "failed"), "")
        context.watcher.done(journal.subject, status, error)
        return TestedFile.model_validate({**record, "status": status, "stages": stages, "log": log})

    def _secrets(self) -> set[str]:
        """The values of every stage's `pass-env`: a stage can read what another one left."""
        names = {
            name for job in self.bed.built for stage in job.settings.test for name in stage.pass_env
        }
        return {value for name in names if (value := host.variable(name))}

    def _stages(
        self,
        job: Job,
        file: BuiltFile,
        arch: str | None,
        variables: Mapping[str, str],
        journal: Journal,
    ) -> Iterator[StageResult]:
        inputs, failed = gather(job, self.bed.context, journal, building=False), ""
        stages = stages_for(job, self.bed.name, self.bed.workspace)
        # A pass stands in for the build's check, so it must include the imports of that.
        imports = not stages or bool(file.job and file.job.is_unchecked)
        for stage in stages or [_as_stage(job)]:
            if failed:
                yield StageResult(name=stage.name, status="skipped", error=f"{failed} failed")
                continue
            journal.stage(stage.name)
            try:
                box = self.bed.install(inputs, stage, file, journal, imports=imports)
                imports = False
                box.env |= {**variables, **self.bed.target.env}
                result = run_stage(inputs.job, stage, self.bed.values(box), box, journal, arch)
            except (Interrupted, InputError):
                raise
            except CubakeError as error:
                journal.write(f"error: {error}")
                text = redact(journal.mask(str(error)))
                result = StageResult(name=stage.name, status="failed", error=text)
            if result.status == "failed":
                failed = stage.name
            yield result


def _as_stage(job: Job) -> Stage:
    check = job.settings.check
    command = "\n".join(f"(\n{command}\n)" for command in check.commands) or "true"
    return Stage(name=CHECK, command=command, requires=check.requires, network=False)
