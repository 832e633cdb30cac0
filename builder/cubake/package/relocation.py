"""Makes an installed tree work in any prefix, by turning the build's paths into relative ones."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from cubake import files
from cubake.formats.elf import Elf
from cubake.plan.job import Job
from cubake.records.manifest import Finding
from cubake.sandbox.build_sandbox import BuildSandbox, toolkit_folder

# Each kind of file has a variable that stands for its own folder.
_HERE = {".cmake": "${CMAKE_CURRENT_LIST_DIR}", ".pc": "${pcfiledir}"}
_MAX_TEXT = 16 * 2**20


class Relocation:
    """Maps the sandbox's folders to their places in a conda prefix, and rewrites files to match."""

    def __init__(self, job: Job, sandbox: BuildSandbox) -> None:
        toolkit = toolkit_folder(Path(), job)
        # Once installed, all of these are one prefix.
        self._places = {
            sandbox.shims / "cuda/lib64": toolkit / "lib",
            sandbox.shims / "cuda": toolkit,
            sandbox.shims / "rocm": Path(),
            **dict.fromkeys(
                sandbox.mounted("prefix", "toolchain", "needs", "target", "venv"), Path()
            ),
        }
        if job.toolkit and job.toolkit.kind == "cuda":
            root = sandbox.toolkit
            self._places |= {
                root / "lib64": toolkit / "lib",
                root / "targets": Path("targets"),
                root: toolkit,
            }
        self._pattern = re.compile(
            "|".join(re.escape(str(p)) + r"(?![\w.-])" for p in self._places)
        )
        self._sysroot = re.compile(
            re.escape(f"{sandbox.toolchain}/")
            + r"[\w-]+/sysroot/(?:usr/)?lib(?:64)?/lib(\w+)\.(?:so|a)\b"
        )

    def rpaths(self, root: Path, binaries: Mapping[Path, Elf]) -> dict[Path, list[str]]:
        """Return the RPATHs that each binary should have, all relative to the binary itself."""
        own = {path.name: path.parent.relative_to(root) for path in files.walk(root)}
        wanted = {}
        for member, elf in binaries.items():
            folders = [self._installed(Path(path)) for path in elf.rpaths if path.startswith("/")]
            folders += [own[soname] for soname in elf.needed if soname in own]
            relative = [
                f"$ORIGIN/{os.path.relpath(folder, member.parent)}".removesuffix("/.")
                for folder in (*folders, Path("lib"))
                if folder is not None and folder.name != "stubs"
            ]
            kept = [path for path in elf.rpaths if path.startswith("$")]
            wanted[member] = list(dict.fromkeys([*kept, *relative])) if elf.needed else kept
        return wanted

    def rewrite_text(self, root: Path) -> Iterator[Finding]:
        """Fix CMake and pkg-config files, and report any other that names a build folder."""
        for path in files.walk(root):
            if path.suffix == ".la":
                path.unlink()  # libtool's files only repeat absolute paths
            elif not path.is_symlink() and path.stat().st_size <= _MAX_TEXT:
                yield from self._rewrite(path, root)
            elif path.is_symlink() and (target := self._installed(path.readlink())) is not None:
                path.unlink()
                path.symlink_to(os.path.relpath(root / target, path.parent))

    def _rewrite(self, path: Path, root: Path) -> Iterator[Finding]:
        content = path.read_bytes()
        text = "" if b"\0" in content else content.decode(errors="surrogateescape")
        if not (found := self._pattern.search(text)):
            return
        if path.suffix not in _HERE:
            message = (
                f"it names {found[0]}, which exists only during the build. "
                "Patch the project to find its files relative to this one"
            )
            yield Finding(
                rule="build-path",
                severity="warning",
                member=str(path.relative_to(root)),
                message=message,
            )
            return

        def relative(match: re.Match[str]) -> str:
            folder = root / self._places[Path(match[0])]
            return f"{_HERE[path.suffix]}/{os.path.relpath(folder, path.parent)}"

        text = self._sysroot.sub(r"-l\1", text)  # glibc's own libraries come from the user's system
        path.unlink()
        path.write_bytes(self._pattern.sub(relative, text).encode(errors="surrogateescape"))

    def _installed(self, path: Path) -> Path | None:
        for built, installed in self._places.items():
            if path.is_relative_to(built):
                return Path(os.path.normpath(installed / path.relative_to(built)))
        return None
