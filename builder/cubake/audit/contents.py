"""Reading a wheel, a conda package or a library once, into all that the rules ask about."""

import json
import re
import shutil
import tempfile
from dataclasses import dataclass, field
from email.message import Message
from email.parser import HeaderParser
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from packaging.requirements import InvalidRequirement, Requirement

from cubake.errors import InputError, Location
from cubake.formats import archives
from cubake.formats.elf import Elf, is_binary, read_elf, read_stream

_MAX_METADATA = 16 * 2**20
_IN_MEMORY = 32 * 2**20


@dataclass
class Contents:
    path: Path
    kind: Literal["wheel", "conda", "library"]
    binaries: dict[str, Elf] = field(default_factory=dict)
    links: set[str] = field(default_factory=set)
    dist_infos: list[str] = field(default_factory=list)
    metadata: Message = field(default_factory=Message)
    wheel: Message = field(default_factory=Message)
    """These three are a wheel's."""
    index: dict[str, Any] = field(default_factory=dict)
    """A conda package's `index.json`."""

    @property
    def requirements(self) -> list[Requirement]:
        """A wheel's, with those of its extras."""
        found = []
        for text in self.metadata.get_all("Requires-Dist", []):
            try:
                found.append(Requirement(str(text)))
            except InvalidRequirement:
                continue
        return found

    @property
    def depends(self) -> list[str]:
        depends = self.index.get("depends")
        return list(map(str, depends)) if isinstance(depends, list) else []

    def installed(self, member: str) -> PurePosixPath:
        """Where a member lands, relative to site-packages or the prefix."""
        return PurePosixPath(re.sub(r"^[^/]+\.data/(platlib|purelib)/", "", member))


def read_contents(
    path: Path, symbols: re.Pattern[bytes] | None, scratch: Path | None = None
) -> Contents:
    """Large members go through a file in `scratch`, so that memory stays bounded."""
    if not path.is_file():
        raise InputError(
            "is not a file", "name a wheel, a conda package, a .so or a .a", Location(path)
        )
    if not path.name.endswith((".whl", ".conda", ".tar.bz2")):
        if elf := read_elf(path, symbols):
            return Contents(path, "library", {path.name: elf})
        raise InputError(
            "is not a wheel, a conda package or a 64-bit Linux library",
            "check the file",
            Location(path),
        )
    contents = Contents(path, "wheel" if path.suffix == ".whl" else "conda")
    try:
        with archives.reading(path, path.name) as members:
            for member in members:
                if member.content is None:
                    contents.links.add(member.name)
                else:
                    _read_member(contents, member.name, member.content, symbols, scratch)
    except archives.BadArchive as error:
        raise InputError(error.message, error.hint) from None
    if not (contents.dist_infos or contents.index):
        missing = "*.dist-info/METADATA" if contents.kind == "wheel" else "info/index.json"
        raise InputError(f"has no {missing}", "it is not what its name says", Location(path))
    return contents


def _read_member(
    contents: Contents,
    name: str,
    stream: IO[bytes],
    symbols: re.Pattern[bytes] | None,
    scratch: Path | None,
) -> None:
    if contents.kind == "wheel" and (
        found := re.fullmatch(r"([^/]+)\.dist-info/(METADATA|WHEEL)", name)
    ):
        headers = HeaderParser().parsestr(stream.read(_MAX_METADATA).decode(errors="replace"))
        if found[2] == "WHEEL":
            contents.wheel = headers
        else:
            contents.metadata = headers
            contents.dist_infos.append(found[1])
    elif contents.kind == "conda" and name.removeprefix("./") == "info/index.json":
        index = json.loads(stream.read(_MAX_METADATA))
        contents.index = index if isinstance(index, dict) else {}
    elif not (contents.kind == "conda" and name.startswith("info/")) and is_binary(
        start := stream.read(8)
    ):
        with tempfile.SpooledTemporaryFile(
            _IN_MEMORY, dir=str(scratch) if scratch else None
        ) as copy:
            copy.write(start)
            shutil.copyfileobj(stream, copy, 1 << 20)
            if elf := read_stream(copy, symbols):
                contents.binaries[name] = elf
