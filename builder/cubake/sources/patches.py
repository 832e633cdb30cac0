"""Applies a recipe's patches to its source: exactly, or not at all."""

import codecs
import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from cubake import files
from cubake.cache.cache import Cache
from cubake.errors import CommandError, CubakeError, InputError
from cubake.log import JobLog
from cubake.plan.job import Job
from cubake.sandbox.spec import Isolation, Sandbox
from cubake.sources.fetch import SourceTree, content_hash
from cubake.spec.document import MAX_BYTES

_NAME = r'"?([^\t\r\n"]+)'
_UNIFIED = re.compile(rf"^--- {_NAME}.*\n\+\+\+ {_NAME}.*\n@@ ", re.M)
_CONTEXT = re.compile(rf"^\*\*\* {_NAME}.*\n--- {_NAME}.*\n\*{{8}}", re.M)
_GIT = re.compile(r'^diff --git "?(\S+?|(?=\w/).+?)"? "?(\S+?|(?=\w/).+?)"?\r?$', re.M)
_RENAME = re.compile(r"^(?:rename|copy) from (.+?)\r?\n(?:rename|copy) to (.+?)\r?$", re.M)


def read_patches(job: Job) -> dict[str, bytes]:
    """Return the content of the job's patches by name, in their order."""
    patches, where = {}, job.recipe.document.locate("source", "patches")
    for name in map(job.fill, job.settings.source.patches):
        path = job.recipe.folder / name
        if path.stat().st_size > MAX_BYTES:
            message = f"{name} is over {MAX_BYTES >> 20} MiB, the limit for a patch"
            raise InputError(message, "check that it is the right file", where)
        patches[name] = path.read_bytes()
        if not any(_file_pairs(os.fsdecode(patches[name].removeprefix(codecs.BOM_UTF8)))):
            hint = "write it again as UTF-8 text; staged changes need `git diff --cached`"
            raise InputError(f"{name} is empty, or holds no change to any file", hint, where)
    return patches


def patched(
    job: Job,
    source: SourceTree,
    patches: Mapping[str, bytes],
    isolation: Isolation,
    cache: Cache,
    log: JobLog,
) -> SourceTree:
    folder_name = (job.recipe.folder / (job.settings.source.path or ".")).resolve().name

    def fill(folder: Path) -> None:
        source.copy_to(folder, 0)
        with tempfile.TemporaryDirectory(dir=cache.area("tmp")) as scratch:
            sandbox = Sandbox(isolation, Path(scratch), 0)
            sandbox.mount("src", folder, writable=True)
            for name, content in patches.items():
                try:
                    _apply(content.removeprefix(codecs.BOM_UTF8), folder_name, sandbox, log)
                except CommandError as error:
                    raise CubakeError(
                        f"{name} does not apply:\n{error.output.strip()}",
                        "make it again against this version of the source",
                        job.recipe.document.locate("source", "patches"),
                    ) from None

    # With this file's code, since what an earlier cubake made of the same patches may differ.
    digest = files.digest(
        source.digest, list(patches.values()), folder_name, files.sha256(Path(__file__))
    )
    return SourceTree(cache.folder("sources", digest, fill, content_hash), digest)


def _apply(content: bytes, folder_name: str, sandbox: Sandbox, log: JobLog) -> None:
    (sandbox.host("tmp") / "patch").write_bytes(content)
    command = patch_command(os.fsdecode(content), sandbox.host("src"), folder_name)
    env = {"GIT_CEILING_DIRECTORIES": str(sandbox["src"].parent)}
    sandbox.run([*command, sandbox["tmp"] / "patch"], log, cwd=sandbox["src"], env=env)


def patch_command(text: str, root: Path, folder_name: str) -> list[str]:
    """Return the command that applies a patch in `root`, once the patch's path is added to it.

    `folder_name` is that of the source's own folder, which a patch from its repository names too.
    """
    depth = strip_depth(text, root)
    names = [n.split("/")[depth:] for pair in _file_pairs(text) for n in pair if n != "/dev/null"]
    if all(folder_name in name[:-1] and not (root / name[0]).exists() for name in names):
        depth += names[0].index(folder_name) + 1
    # Only git reads all of its own format, and only patch reads one that was saved with CRLF.
    if re.search(r"^diff --git .*[^\r\n]$", text, re.M):
        command = ["git", "apply", f"-p{depth}", "--whitespace=nowarn"]
        return (
            command
            if re.search(r"^@@ .*\n([-+].*\n)* ", text, re.M)
            else [*command, "--unidiff-zero"]
        )
    command = ["patch", f"-p{depth}", "--fuzz=0", "--forward", "--force", "--no-backup-if-mismatch"]
    targets = (root.joinpath(*old.split("/")[depth:]) for old, _ in _file_pairs(text))
    if any(_has_crlf(path) for path in targets if path.resolve().is_relative_to(root)):
        command.append("--binary")  # or patch drops the carriage returns of a patch that has them
    return [*command, "--input"]


def strip_depth(text: str, root: Path) -> int:
    """Return 1 if the paths of a patch start with a folder that is not the source's, else 0.

    Trying each depth would not tell: a patch that only adds files applies at any.
    """
    pairs = list(_file_pairs(text))
    names = [name for pair in pairs for name in pair if name != "/dev/null"]
    if not all("/" in name for name in names) or set(_RENAME.findall(text)) & set(pairs):
        return 0
    changed = [(old, new) for old, new in pairs if "/dev/null" not in (old, new)]
    if any(_top(old) != _top(new) for old, new in changed):
        return 1  # a/ and b/, or the two trees that were compared
    if _GIT.search(text):
        return 0  # git gives the two sides different prefixes, or none
    if all((root / _top(name)).is_dir() for name in names):
        return 0
    return 1 if changed or all(_top(name) in ("a", "b") for name in names) else 0


def _file_pairs(text: str) -> Iterator[tuple[str, str]]:
    """Yield the old and the new name of each file that a patch changes."""
    for pattern in (_UNIFIED, _CONTEXT):
        yield from pattern.findall(text)
    if re.search(
        r"^(new file mode|deleted file mode|new mode|rename to|copy to|GIT binary|@@) ", text, re.M
    ):
        yield from _GIT.findall(text)


def _top(name: str) -> str:
    return name.partition("/")[0]


def _has_crlf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return stream.readline(2**16).endswith(b"\r\n")
