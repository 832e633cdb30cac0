"""Finds where two builds of one artifact differ, and suggests the likely cause."""

import hashlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from cubake.formats import archives
from cubake.formats.elf import is_binary, section_hashes
from cubake.records.manifest import Record

# These list the other members, so they differ whenever one of those does.
_LISTINGS = (".dist-info/RECORD", "info/paths.json")
_CAUSES = {
    ".nv_fatbin": "device code: a path or a temporary name in a kernel, or another nvcc",
    "__nv_": "device code: a path or a temporary name in a kernel, or another nvcc",
    ".debug": "debugging information, which holds paths",
    ".rodata": "constant data: a time, a random value or a path was compiled in, or it was edited",
    ".data": "data: a time or a random value was compiled in, or it was edited",
    ".text": "machine code: the source, a flag or generated code differs, or it was edited",
    ".dyn": "the library's search path or its symbols",
    ".symtab": "symbol names, which may hold a temporary file's name",
    ".strtab": "symbol names, which may hold a temporary file's name",
}


class Difference(Record):
    """A `Difference` names an archive member that differs, its ELF sections, and a likely cause."""

    member: str
    sections: list[str]
    cause: str

    def __str__(self) -> str:
        where = f"{self.member} ({', '.join(self.sections)})" if self.sections else self.member
        return f"{where or 'the archive'}: {self.cause}"


def differences(given: Path, rebuilt: Path) -> list[Difference]:
    """Compare two archives member by member. The caller already knows that their bytes differ."""
    ours, theirs = dict(_members(given)), dict(_members(rebuilt))
    found = []
    for name in sorted(ours.keys() | theirs.keys()):
        if name not in ours or name not in theirs:
            cause = f"only the {'given' if name in ours else 'rebuilt'} file has it"
            found.append(Difference(member=name, sections=[], cause=cause))
        elif ours[name] != theirs[name]:
            parts = dict.fromkeys([*ours[name], *theirs[name]])
            sections = [s for s in parts if s and ours[name].get(s) != theirs[name].get(s)]
            found.append(Difference(member=name, sections=sections[:12], cause=_cause(sections)))
    packing = "the members are equal, but packed differently: by another tool, or another zlib"
    primary = [difference for difference in found if not difference.member.endswith(_LISTINGS)]
    return primary or found or [Difference(member="", sections=[], cause=packing)]


def _cause(sections: list[str]) -> str:
    known = (cause for prefix, cause in _CAUSES.items() for s in sections if s.startswith(prefix))
    return next(known, "the build writes a time or a random value into it, or it was edited")


def _members(archive: Path) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each member's name and hashes: the member's own under "", and each ELF section's."""
    with archives.reading(archive, archive.name) as members:
        for member in members:
            if member.content is None:
                yield member.name, {"": f"{member.symlink} {member.hardlink}"}
                continue
            with tempfile.SpooledTemporaryFile(32 * 2**20) as copy:
                digest = hashlib.sha256()
                while chunk := member.content.read(1 << 20):
                    digest.update(chunk)
                    copy.write(chunk)
                copy.seek(0)
                sections = section_hashes(copy) if is_binary(copy.read(8)) else {}
            yield member.name, {"": digest.hexdigest(), **sections}
