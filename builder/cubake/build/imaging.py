"""The stages of a job's image: its base, its build, and its check."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cubake import files, host
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.work_folder import work_folder
from cubake.cache.cache import Cache
from cubake.envs import conda
from cubake.envs.conda_install import MissingPins
from cubake.envs.job_locks import Locks
from cubake.envs.lock_file import LockMode
from cubake.errors import CommandError, CubakeError, InputError
from cubake.image import rootfs
from cubake.image.base import BaseImage, fetch_base
from cubake.image.buildah import Buildah, BuildahOptions, what_is_lacking
from cubake.image.containerfile import unpinned_images
from cubake.image.history_secrets import without_secrets
from cubake.image.labels import described
from cubake.log import JobLog, Reporter
from cubake.plan import images
from cubake.plan.artifacts import python_of
from cubake.records.manifest import Artifact
from cubake.spec.model import parse_duration
from cubake.spec.placeholders import fill, used_in
from cubake.spec.workspace import Workspace

_SHELL = 'command -v bash >/dev/null && exec bash -e -o pipefail -c "$0"; exec sh -ec "$0"'


@dataclass
class Imaging:
    inputs: Inputs
    context: Context
    log: JobLog

    def __post_init__(self) -> None:
        cache = self.context.cache
        tools = conda.environment(self.inputs.pins.base["images"], None, cache, self.log)
        self._buildah = Buildah(tools, cache, self.log)
        self._scratch = work_folder(self.inputs.job, cache) / "image"
        self._scratch.mkdir(parents=True)

    def run(self, made: Sequence[Path], imports: Sequence[str]) -> tuple[Artifact, Path]:
        """`made` is the job's other artifacts. The file returned is the image's manifest."""
        job = self.inputs.job
        self.log.stage("image")
        base, base_manifest = self._base()
        try:
            name = self._buildah.load(base_manifest, self._scratch) if base_manifest else None
            order = self._order(name or images.base_of(job), made)
            self._require_pinned(order, name or "")
            # In turns, so that jobs on one base find each other's layers.
            with self.context.cache.exclusive((job.recipe.name, name)):
                manifest = self._buildah.build(order, self._scratch)
        except CommandError as error:
            raise CubakeError(f"the image failed: {error.message}", self._advice(error)) from None
        manifest = described(without_secrets(manifest, order.args), job, base, self.context.epoch)
        if self.context.options.check and not images.why_unchecked(job):
            self.log.stage("check")
            self._check(manifest, () if job.settings.image.containerfile else imports)
        facts = {
            "manifest_tags": images.manifest_tags(job),
            "publish": job.settings.image.publish,
            "base": base and base.name,
            "base_digest": base and base.digest,
            "storage_driver": self._buildah.driver,
        }
        path, tags = f"{images.BLOBS}/{manifest.name}", images.tags(job)
        fields = {"kind": "image", "path": path, "sha256": manifest.name, "tags": tags, **facts}
        return Artifact.model_validate(fields), manifest

    def _base(self) -> tuple[BaseImage | None, Path | None]:
        job, base, context = self.inputs.job, self.inputs.base, self.context
        if dependency := images.needed_base(job):
            (image,) = (a for a in context.results[dependency.id].artifacts if a.kind == "image")
            base = BaseImage(f"recipe:{dependency.recipe.name}", f"sha256:{image.sha256}", "")
            return base, next(p for p in context.needed(job, "image") if p.name == image.sha256)
        if base is None:
            return None, None
        return base, fetch_base(base, job.cell.platform, context.skopeo(self.log))

    def _order(self, base: str, made: Sequence[Path]) -> BuildahOptions:
        inputs, job, epoch = self.inputs, self.inputs.job, self.context.epoch
        image, folder = job.settings.image, self._scratch / "context"
        containerfile, contexts = self._scratch / "Containerfile", {}
        if image.containerfile and inputs.image_context:
            inputs.image_context.copy_to(folder, epoch)
            files.copy(job.recipe.folder / image.containerfile, containerfile)
            contexts["artifacts"] = self._scratch / "artifacts"
            contexts["artifacts"].mkdir()
            siblings = [*self.context.needed(job, "wheel"), *self.context.needed(job, "conda")]
            for file in (*made, *siblings):
                files.copy(file, contexts["artifacts"] / file.name)
                (contexts["artifacts"] / file.name).chmod(0o644)
        else:
            try:
                self._install(made, folder)
            except MissingPins as missing:
                self.inputs = inputs.having_learned(self.context, self.log, conda=missing.specs)
                self._install(made, folder)
            containerfile.write_text(rootfs.CONTAINERFILE)
        values = job.values() | {"image.base": base}
        passed = any("image.base" in used_in(text) for text in image.args.values())
        return BuildahOptions(
            containerfile=containerfile,
            context=folder,
            platform=job.cell.platform,
            epoch=epoch,
            args={name: fill(text, values) for name, text in image.args.items()},
            base=None if passed else base,
            stage=job.fill(image.stage or ""),
            contexts=contexts,
            network=image.network and not self.context.options.offline,
            reuse=self.context.options.reuse,
            timeout=parse_duration(job.settings.build.timeout),
        )

    def _require_pinned(self, order: BuildahOptions, base: str) -> None:
        if self.context.options.locks is not LockMode.LOCKED:
            return
        text = order.containerfile.read_text(errors="replace")
        if found := unpinned_images(text, order.args, base, replaces=bool(order.base)):
            raise InputError(
                f"names the image {found[0]}, which --locked needs to have pinned",
                "add its `@sha256:` digest there, or name it in image.base",
                self.inputs.job.recipe.document.locate("image", "containerfile"),
            )

    def _install(self, made: Sequence[Path], root: Path) -> None:
        job, context = self.inputs.job, self.context
        wheels = [file for file in made if file.suffix == ".whl"]
        packages = [file for file in made if python_of(file.name) in (None, job.cell.python)]
        kind, install = (
            ("wheel", rootfs.install_wheel) if wheels else ("conda", rootfs.install_conda)
        )
        if not (wheels or packages):
            where = job.recipe.document.locate("image")
            raise InputError("has nothing to install", "set image.containerfile", where)
        siblings, pins = context.needed(job, kind), self.inputs.pins
        install(job, (wheels or packages)[0], siblings, root, pins, context.cache, self.log)

    def _check(self, manifest: Path, imports: Sequence[str]) -> None:
        job, scratch, check = self.inputs.job, self._scratch, self.inputs.job.settings.check
        imports = imports or job.imports()
        modules = [*([job.cell.framework.module] if job.cell.framework else []), *imports]
        scripts = [f"python3 -c 'import {', '.join(modules)}'"] * bool(imports)
        places = {name: Path("/cubake", name) for name in ("work", "source", "recipe")}
        if not (check.requires and images.compiles(job)):  # those are not in the image
            scripts += [job.command(c, places | {"prefix": rootfs.PREFIX}) for c in check.commands]
        if not scripts:
            return
        self.inputs.source.copy_to(scratch / "source", self.context.epoch)
        if self.inputs.recipe_files:
            self.inputs.recipe_files.copy_to(scratch / "recipe", self.context.epoch)
        for name in places:
            (scratch / name).mkdir(exist_ok=True)
        (scratch / "work").chmod(0o777)  # the image's user may be anyone
        mounts = {inside: scratch / name for name, inside in places.items()}
        image, timeout = self._buildah.load(manifest, scratch), job.settings.build.timeout
        for script in scripts:
            try:
                self._buildah.run(
                    image, ["sh", "-c", _SHELL, script], mounts, parse_duration(timeout)
                )
            except CommandError as error:
                message = f"the check `{script}` failed in the image: {error.message}"
                raise CubakeError(message, self._advice(error)) from None

    def _advice(self, error: CommandError) -> str:
        job = self.inputs.job
        if re.search("(?i)exec format error", error.output) and job.cell.platform != host.machine():
            return f"RUN needs a {job.cell.platform} machine, or qemu-user-static with binfmt"
        if re.search("short-name|short name", error.output):
            return "name the image in image.base, or give its registry in FROM"
        offline = "(?i)name resolution|network is unreachable|could not resolve|failure resolving"
        if re.search(offline, error.output) and not job.settings.image.network:
            return "RUN has no network unless image.network = true"
        lacking = what_is_lacking()
        return f"this user lacks {' and '.join(lacking)}" if lacking else ""


def forget_layers(workspace: Workspace, cache: Cache) -> None:
    log = JobLog("prune", Reporter())
    tools = Locks(workspace, cache, LockMode.ADD_MISSING).programs("images", log)
    Buildah(tools, cache, log).forget()
