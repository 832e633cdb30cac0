"""The stages of one job, in their order: compile, package, audit, check."""

import importlib
import threading
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cubake.audit.contents import read_contents
from cubake.audit.rules import audit
from cubake.build.conda_build_engine import build_with_conda_build
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.provenance import provenance_of
from cubake.build.work_folder import compiling, new_sandbox
from cubake.check.install import install
from cubake.check.modules import default_imports
from cubake.check.running import run_commands, why_unchecked
from cubake.commands.inspect import policy_for
from cubake.compile import cmake
from cubake.compile.pep517 import Backend
from cubake.envs.conda_install import MissingPins
from cubake.errors import CubakeError
from cubake.formats.wheel import UnpackedWheel
from cubake.log import JobLog
from cubake.package.conda import PackagedConda, conda_from_prefix, conda_from_wheel
from cubake.package.embedded_metadata import EmbeddedMetadata
from cubake.package.sdist import finish_sdist
from cubake.package.stamping import stamp_modules
from cubake.package.wheel import PackagedWheel, finish_wheel
from cubake.plan import images
from cubake.plan.identity import with_built_version
from cubake.plan.job import Job
from cubake.plan.requirements import from_index
from cubake.records.manifest import CacheStats, Finding
from cubake.sandbox.build_sandbox import cuda_files, framework_site
from cubake.sandbox.gpu import expose_gpu, mount_driver_stubs
from cubake.sandbox.rocm import provide_rocm
from cubake.sandbox.spec import Sandbox

_MOST_ATTEMPTS = 3


@dataclass
class _Packaged:
    job: Job
    """With the name and version that the project turned out to have."""
    built_in: Sandbox | None
    wheel: PackagedWheel | None = None
    conda: list[list[PackagedConda]] = field(default_factory=list)
    """Packages that are installed together are in one list."""
    imports: Sequence[str] = ()
    framework_site: Path | None = None
    needed: set[str] = field(default_factory=set)
    """The libraries that its files link."""


@dataclass
class Stages:
    """Its fields hold what is known so far, for the record of a job that fails midway too."""

    inputs: Inputs
    context: Context
    log: JobLog
    compiles: CacheStats = field(default_factory=CacheStats)
    findings: list[Finding] = field(default_factory=list)
    imports: Sequence[str] = ()

    def run(self) -> list[Path]:
        """The job's artifacts, audited and checked."""
        job = self.inputs.job
        if not images.compiles(job):
            return []
        if "conda" in job.outputs:
            # They take a tenth of a second to load, which is free once the compilers run.
            for module in ("rattler_build", "cubake.envs.rattler_child"):
                threading.Timer(0.4, importlib.import_module, [module]).start()
        if job.cell.sdist:
            return [self._sdist()]
        if job.settings.conda.recipe:
            made = _Packaged(
                job, None, conda=[build_with_conda_build(self.inputs, self.context, self.log)]
            )
        else:
            made = self._python_project() if job.cell.python else self._cmake_project()
        self.imports = made.imports
        self.log.stage("audit")
        if made.wheel:
            self._audit(made, [made.wheel.file], made.wheel.provided)
        for together in made.conda:
            self._accept(finding for package in together for finding in package.findings)
            provided = {name for package in together for name in package.provided}
            self._audit(made, [package.files[0] for package in together], provided)
        if self.context.options.check and not why_unchecked(job):
            self.log.stage("check")
            if made.wheel:
                self._check_wheel(made, made.wheel)
            for together in made.conda:
                self._check(made, "conda", [package.files[0] for package in together])
        packages = [
            file for together in made.conda for package in together for file in package.files
        ]
        return [*([made.wheel.file] if made.wheel else []), *packages]

    def _sdist(self) -> Path:
        sandbox, raw = self._run_backend()
        self.log.stage("package")

        def version_for(own: str) -> str:
            return self._built_as(None, own).version or own

        return finish_sdist(raw, sandbox.host("out"), sandbox.epoch, version_for)

    def _built_as(self, name: str | None, version: str | None) -> Job:
        git = self.inputs.repository
        edited = bool(git and git.versioned and git.record.edits)
        return with_built_version(self.inputs.job, name, version, edited=edited)

    def _cmake_project(self) -> _Packaged:
        with compiling(self.inputs, self.context, self.log) as session:
            try:
                configured = cmake.build_and_install(session)
            finally:
                self.compiles = session.kit.compiles()
        self.log.stage("package")
        job, sandbox = self._built_as(configured.name, configured.version), session.sandbox
        return _Packaged(
            job,
            sandbox,
            conda=[[conda_from_prefix(job, self._supplements(), sandbox, self.log)]],
        )

    def _python_project(self) -> _Packaged:
        sandbox, raw = self._run_backend()
        self.log.stage("package")
        wheel = UnpackedWheel(raw, sandbox.host("out") / "unpacked")
        own = wheel.metadata.get("Version")
        job = self._built_as(wheel.metadata.get("Name"), own)
        if own and job.version:
            stamp_modules(wheel.root, own, job.version)
        made = _Packaged(job, sandbox)
        made.framework_site = framework_site(sandbox, job)
        made.imports = job.imports(default_imports(wheel))
        for python in job.pythons if "conda" in job.outputs else ():
            made.conda.append(
                [conda_from_wheel(job, wheel, python or "", self._supplements(), sandbox, self.log)]
            )
        if "wheel" in job.outputs:
            made.wheel = finish_wheel(job, wheel, self._supplements(), sandbox, self.log)
        return made

    def _supplements(self) -> EmbeddedMetadata:
        inputs, context = self.inputs, self.context
        record = context.provenance.get(inputs.job.id) or provenance_of(inputs, context.epoch)
        return EmbeddedMetadata(record, inputs.pins)

    def _run_backend(self, attempt: int = 1) -> tuple[Sandbox, Path]:
        with compiling(self.inputs, self.context, self.log) as session:
            backend = Backend(session, self.inputs.project)
            wanted = from_index(self.inputs.job, backend.build_requirements())
            if not self.inputs.pins.build.unmet(wanted):
                try:
                    self._pass_nightly_version(backend, session.sandbox)
                    return session.sandbox, backend.build()
                finally:
                    self.compiles = session.kit.compiles()
        if attempt == _MOST_ATTEMPTS:
            raise CubakeError(
                f"the project asks for other build requirements each time: now {', '.join(wanted)}",
                "name all that it needs in build.pypi",
            )
        self.inputs = self.inputs.having_learned(self.context, self.log, build=wanted)
        if unmet := self.inputs.pins.build.unmet(wanted):
            raise CubakeError(f"the project asks for {', '.join(unmet)}, which cannot be locked")
        return self._run_backend(attempt + 1)

    def _pass_nightly_version(self, backend: Backend, sandbox: Sandbox) -> None:
        """Tell setuptools-scm and its kin the version with its suffix, which may be compiled in."""
        job, git = self.inputs.job, self.inputs.repository
        if not (git and git.versioned and job.settings.package.version_suffix):
            return
        if version := self._built_as(None, backend.version()).version:
            sandbox.env["SETUPTOOLS_SCM_PRETEND_VERSION"] = version

    def _audit(self, made: _Packaged, files: Sequence[Path], provided: Collection[str]) -> None:
        expected = policy_for(made.job, made.framework_site, provided)
        scratch = self.context.cache.area("tmp")
        together = [read_contents(file, expected.symbols, scratch) for file in files]
        made.needed |= {
            name for c in together for elf in c.binaries.values() for name in elf.needed
        }
        self._accept(audit(together, expected))

    def _accept(self, findings: Iterable[Finding]) -> None:
        allowed = self.inputs.job.settings.check.allow
        errors = []
        for finding in (finding for finding in findings if finding.rule not in allowed):
            self.findings.append(finding)
            self.log.write(f"{finding.severity}: {finding}")
            errors += [str(finding)] * (finding.severity == "error")
        if errors:
            raise CubakeError("\n".join(errors))

    def _check_wheel(self, made: _Packaged, wheel: PackagedWheel) -> None:
        requires = from_index(made.job, wheel.requires)
        if self.inputs.pins.check.unmet(requires):
            applicable = list(map(str, self.inputs.pins.check.applicable(requires)))
            self.inputs = self.inputs.having_learned(self.context, self.log, run=applicable)
        self._check(made, "wheel", [wheel.file])

    def _check(self, made: _Packaged, kind: str, files: Sequence[Path]) -> None:
        try:
            sandbox = self._install(made, kind, files)
        except MissingPins as missing:
            self.inputs = self.inputs.having_learned(self.context, self.log, conda=missing.specs)
            sandbox = self._install(made, kind, files)
        run_commands(made.job, sandbox, self.log)

    def _install(self, made: _Packaged, kind: str, files: Sequence[Path]) -> Sandbox:
        job, cache, log, pins = made.job, self.context.cache, self.log, self.inputs.pins
        requires = list(map(job.fill, job.settings.check.requires))
        imports = made.imports or job.imports()
        sandbox, siblings = self._check_sandbox(made), self.context.needed(job, kind)
        install(job, files, siblings, imports, requires, sandbox, pins, cache, log, locked=True)
        return sandbox

    def _check_sandbox(self, made: _Packaged) -> Sandbox:
        sandbox = new_sandbox(self.inputs, "check", self.context, self.log)
        job, has_driver = made.job, expose_gpu(sandbox, made.job.catalog.libraries)
        if (built_in := made.built_in) and job.cell.toolchain.is_rocm:
            provide_rocm(sandbox, job, made.needed, lambda: built_in.host("toolchain"), self.log)
        elif made.built_in and not has_driver:
            stubs = cuda_files(made.built_in, job)[1] / "stubs"
            mount_driver_stubs(sandbox, stubs, job, made.needed, self.log)
        return sandbox
