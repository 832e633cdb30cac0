"""The stages of one job, in their order."""

from dataclasses import dataclass, field
from pathlib import Path

from cubake import files
from cubake.audit.rules import audit
from cubake.check.modules import default_imports
from cubake.check.wheel import check_wheel
from cubake.compile.pep517 import Backend
from cubake.errors import CubakeError
from cubake.formats.wheel import UnpackedWheel
from cubake.journal import Journal
from cubake.package.wheel import FinishedWheel, finish_wheel
from cubake.pipeline.context import Context
from cubake.pipeline.inputs import Inputs
from cubake.pipeline.workfolder import compiling, new_sandbox
from cubake.plan.identity import identify
from cubake.plan.job import Job
from cubake.plan.records import Artifact, Compiles, Finding
from cubake.sandbox.box import Sandbox
from cubake.sandbox.driver import expose_gpu, lend_stubs


@dataclass
class Stages:
    """Its fields hold what is known so far, for the record of a job that fails midway too."""

    inputs: Inputs
    context: Context
    journal: Journal
    compiles: Compiles = field(default_factory=Compiles)
    findings: list[Finding] = field(default_factory=list)

    def run(self) -> dict[Artifact, Path]:
        """The job's artifacts, audited and checked, and where each now is."""
        box, raw = self._compile()
        self.journal.stage("package")
        unpacked = UnpackedWheel(raw, box.host("out") / "unpacked")
        job = identify(
            self.inputs.job, unpacked.metadata.get("Name"), unpacked.metadata.get("Version")
        )
        wheel = finish_wheel(job, unpacked, box, self.journal)
        self.journal.stage("audit")
        self._accept(audit(job, wheel.binaries))
        if self.context.options.check:
            self.journal.stage("check")
            self._check(job, wheel, box)
        path = f"wheelhouse/{wheel.file.name}"
        return {Artifact(kind="wheel", path=path, sha256=files.sha256(wheel.file)): wheel.file}

    def _compile(self) -> tuple[Sandbox, Path]:
        with compiling(self.inputs, self.context, self.journal) as session:
            backend = Backend(session, self.inputs.project)
            wanted = backend.build_requirements()
            if not self.inputs.pins.build.unmet(wanted):
                try:
                    return session.box, backend.build_wheel()
                finally:
                    self.compiles = session.kit.compiles()
        self.inputs = self.inputs.having_learned(self.context, self.journal, build=wanted)
        if unmet := self.inputs.pins.build.unmet(wanted):
            raise CubakeError(f"the project asks for {', '.join(unmet)}, which cannot be locked")
        return self._compile()

    def _accept(self, findings: list[Finding]) -> None:
        self.findings += findings
        lines = {f: f"{f.rule}: {f.member}{': ' * bool(f.member)}{f.message}" for f in findings}
        for finding, line in lines.items():
            self.journal.write(f"{finding.severity}: {line}")
        if errors := [line for finding, line in lines.items() if finding.severity == "error"]:
            raise CubakeError("\n".join(errors))

    def _check(self, job: Job, wheel: FinishedWheel, built_in: Sandbox) -> None:
        context, journal = self.context, self.journal
        requires = wheel.contents.metadata.all("Requires-Dist")
        if self.inputs.pins.check.unmet(requires):
            applicable = list(map(str, self.inputs.pins.check.applicable(requires)))
            self.inputs = self.inputs.having_learned(context, journal, run=applicable)
        box = new_sandbox(self.inputs, "check", context, journal)
        if not expose_gpu(box, job.catalog.libraries):
            needed = {name for elf in wheel.binaries.values() for name in elf.needed}
            lend_stubs(box, built_in.host("toolchain"), job, needed, journal)
        named = job.settings.check.imports
        imports = (
            default_imports(wheel.contents, wheel.binaries)
            if named is None
            else list(map(job.fill, named))
        )
        check_wheel(job, wheel.file, imports, box, self.inputs.pins, context.cache, journal)
