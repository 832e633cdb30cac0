"""Reading a folder of built files: `dist/`, several CI runners' side by side, or bare wheels."""

from dataclasses import dataclass, field
from pathlib import Path

from cubake import files
from cubake.errors import CubakeError, InputError, Location
from cubake.formats import oci
from cubake.plan import verdicts
from cubake.plan.records import Artifact, JobResult, Manifest, is_inside, parse_record
from cubake.plan.verdicts import TargetResult

MANIFEST = "manifest.json"


@dataclass(frozen=True)
class BuiltFile:
    artifact: Artifact
    file: Path
    job: JobResult | None
    """None for a file that no manifest lists."""

    def verify(self) -> None:
        if not self.file.is_file():
            hint = "build or download it again"
            raise CubakeError("is in the manifest, but missing", hint, Location(self.file))
        image = self.artifact.kind == "image"
        if files.sha256(self.file) != self.artifact.sha256 or (
            image and not oci.is_whole(self.file)
        ):
            hint = "it was changed or damaged after the build; build or download it again"
            raise CubakeError("does not have its recorded hash", hint, Location(self.file))


@dataclass
class Built:
    files: list[BuiltFile] = field(default_factory=list)
    tests: list[TargetResult] = field(default_factory=list)


def read_built(folder: Path) -> Built:
    """Hashes are as recorded: `verify` each file before it is used."""
    built, known = Built(), dict[tuple[str, ...], BuiltFile]()
    for home in homes_in(folder):
        built.tests += map(verdicts.read_result, sorted(home.glob(f"{verdicts.FOLDER}/*.json")))
        jobs = read_manifest(home / MANIFEST).jobs
        for job, artifact in [(each, made) for each in jobs for made in each.artifacts]:
            found = BuiltFile(artifact, home / artifact.path, job)
            if not found.file.resolve().is_relative_to(home.resolve()):
                where = Location(home / MANIFEST)
                raise InputError(f"{artifact.path} is outside its folder", "build again", where)
            # Two jobs may make the same image, each with its own tags.
            first = known.setdefault((artifact.path, *artifact.tags), found)
            if first.artifact.sha256 != artifact.sha256:
                message = f"{first.file} and {found.file} differ"
                raise InputError(message, "keep the files of one build")
    built.files = list(known.values()) or _bare_wheels(folder)
    if not built.files:
        raise InputError(
            "holds no built file", "run `cubake build`, or use --from", Location(folder)
        )
    return built


def homes_in(folder: Path) -> list[Path]:
    """The output folders that `folder` may be, or hold side by side."""
    if not folder.is_dir():
        raise InputError(
            "is not a folder", "run `cubake build`, or name its output", Location(folder)
        )
    return [folder] if (folder / MANIFEST).exists() else [folder, *sorted(folder.glob("*/"))]


def read_manifest(path: Path) -> Manifest:
    """An empty one, if there is no such file."""
    return parse_manifest(path.read_bytes(), Location(path)) if path.exists() else Manifest()


def parse_manifest(content: bytes, where: Location) -> Manifest:
    manifest = parse_record(Manifest, "a manifest", content, where, {"version", "jobs"})
    for job in manifest.jobs:
        for path in (job.log, *(artifact.path for artifact in job.artifacts)):
            if not is_inside(path):
                raise InputError(f"{path} is outside its folder", "build again", where)
    return manifest


def _bare_wheels(folder: Path) -> list[BuiltFile]:
    sums = folder / "SHA256SUMS"
    lines = sums.read_text("utf-8-sig", "replace").splitlines() if sums.exists() else []
    listed = {Path(line[66:].strip()).name: line[:64].lower() for line in lines}
    found = []
    for file in sorted([*folder.glob("*.whl"), *folder.glob("wheelhouse/*.whl")]):
        sha256 = listed.get(file.name) or files.sha256(file)
        artifact = Artifact(kind="wheel", path=f"wheelhouse/{file.name}", sha256=sha256)
        found.append(BuiltFile(artifact, file, None))
    return found
