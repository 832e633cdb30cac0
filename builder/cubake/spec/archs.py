"""GPU architectures, and their spellings in recipes, CMake, torch and nvcc."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from cubake.spec.model import Mistake

_SPELLING = re.compile(r"(sm_?|compute_?)?(\d{1,2})\.?(\d)([af]?)(\+ptx|-real|-virtual)?")


@dataclass(frozen=True, order=True)
class Arch:
    number: int
    """The compute capability without its dot."""
    variant: str = ""
    """`a` for this capability alone, `f` for its family."""
    cubin: bool = True
    ptx: bool = False

    @property
    def name(self) -> str:
        return f"{self.number}{self.variant}"

    @property
    def codes(self) -> list[str]:
        """What a binary built for it holds, as cuobjdump names it."""
        return [f"sm_{self.name}"] * self.cubin + [f"compute_{self.name}"] * self.ptx

    def __str__(self) -> str:
        return f"compute_{self.name}" if not self.cubin else self.name + "+ptx" * self.ptx


def parse_arch(text: str) -> Arch:
    found = _SPELLING.fullmatch(text.strip().lower())
    if not found:
        raise Mistake(f"{text!r} is not a GPU architecture", 'write "80", "90a" or "100+ptx"')
    prefix, major, minor, variant, suffix = found.groups("")
    virtual = prefix.startswith("compute") or suffix == "-virtual"
    return Arch(int(major + minor), variant, cubin=not virtual, ptx=virtual or suffix == "+ptx")


def parse_archs(texts: Iterable[str]) -> tuple[Arch, ...]:
    """Sorted, with one entry for each architecture however often it is named."""
    merged: dict[str, Arch] = {}
    for arch in (parse_arch(word) for text in texts for word in text.split() or [text]):
        old = merged.get(arch.name, arch)
        merged[arch.name] = Arch(
            arch.number, arch.variant, arch.cubin or old.cubin, arch.ptx or old.ptx
        )
    return tuple(sorted(merged.values()))


def for_cmake(archs: Sequence[Arch]) -> str:
    return ";".join(
        a.name + ("-virtual" if not a.cubin else "" if a.ptx else "-real") for a in archs
    )


def for_torch(archs: Sequence[Arch]) -> str:
    return ";".join(f"{a.number // 10}.{a.number % 10}{a.variant}{'+PTX' * a.ptx}" for a in archs)


def for_nvcc(archs: Sequence[Arch]) -> list[str]:
    return [f"-gencode=arch=compute_{a.name},code={code}" for a in archs for code in a.codes]
