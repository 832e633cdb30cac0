"""What an ELF file needs, offers and holds."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from elftools.common.exceptions import ELFError
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from cubake import files
from cubake.errors import CubakeError
from cubake.formats import ar, fatbin

MAGIC = b"\x7fELF"


@dataclass(frozen=True)
class Elf:
    linked: bool
    """A shared library or a program, not an object file."""
    soname: str | None
    needed: tuple[str, ...]
    rpaths: tuple[str, ...]
    python_modules: tuple[str, ...]
    """The names that it exports a `PyInit_` function for."""
    device_code: tuple[fatbin.DeviceCode, ...]


def read_tree(root: Path) -> dict[Path, Elf]:
    """Every ELF file under `root` that runs on a CPU, by its relative path."""
    found = {path: read_elf(path) for path in files.walk(root) if not path.is_symlink()}
    return {path.relative_to(root): elf for path, elf in found.items() if elf}


def read_elf(path: Path) -> Elf | None:
    """None for a file that is not ELF, or is a bare cubin. A static library counts as one file."""
    with path.open("rb") as stream:
        try:
            if stream.read(len(ar.MAGIC)) != ar.MAGIC:
                return _read(stream)
            code: list[fatbin.DeviceCode] = []
            for offset, size in ar.members(stream):
                stream.seek(offset)
                if member := _read(io.BytesIO(stream.read(size))):
                    code += member.device_code
            return Elf(False, None, (), (), (), tuple(code))
        except (ELFError, fatbin.Damaged, ar.Damaged) as error:
            raise CubakeError(f"{path.name} is a damaged ELF file: {error}") from None


def _read(stream: IO[bytes]) -> Elf | None:
    stream.seek(0)
    if stream.read(len(MAGIC)) != MAGIC:
        return None
    file = ELFFile(stream)
    return None if file["e_machine"] in ("EM_CUDA", "EM_AMDGPU") else _describe(file)


def _describe(file: ELFFile) -> Elf:
    tags: dict[str, list[str]] = {"needed": [], "soname": [], "rpath": [], "runpath": []}
    code: list[fatbin.DeviceCode] = []
    modules: list[str] = []
    for section in file.iter_sections():
        if isinstance(section, DynamicSection):
            for tag in section.iter_tags():
                if (kind := str(tag["d_tag"]).removeprefix("DT_").lower()) in tags:
                    tags[kind].append(getattr(tag, kind))
        elif section.name in fatbin.SECTIONS and section["sh_type"] != "SHT_NOBITS":
            code += fatbin.read_fatbins(file.stream, section["sh_offset"], section["sh_size"])
        elif section.name == ".dynstr":
            names = section.data().split(b"\0")
            modules = [name[7:].decode() for name in names if name.startswith(b"PyInit_")]
    return Elf(
        linked=file["e_type"] in ("ET_DYN", "ET_EXEC"),
        soname=next(iter(tags["soname"]), None),
        needed=tuple(tags["needed"]),
        rpaths=tuple(
            p for paths in tags["runpath"] or tags["rpath"] for p in paths.split(":") if p
        ),
        python_modules=tuple(modules),
        device_code=tuple(code),
    )
