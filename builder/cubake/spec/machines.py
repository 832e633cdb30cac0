"""The data on users' machines: their GPUs and drivers, and their system libraries."""

import re
from fnmatch import fnmatchcase

from cubake.errors import suggest
from cubake.spec.archs import parse_arch
from cubake.spec.model import InvalidValue, Model, OneOrMany, Text
from cubake.spec.names import version_of

_BRANDS = "nvidia|geforce|tesla|amd|instinct|radeon|pro"


class Hardware(Model):
    zstd_driver: int
    gpus: dict[str, Text]
    cubin_drivers: dict[int, int]
    ptx_drivers: dict[str, int]
    generic: dict[str, OneOrMany[Text]]

    def find(self, text: str) -> str:
        """`sm_90` or `gfx942`, for an architecture in any spelling or a GPU's name."""
        plain = _plain(text)
        if re.fullmatch(r"gfx[0-9a-f]{3,4}", plain):
            return plain
        # MI300X is an MI300 and "A100 80GB" an A100, but an A100 is no A10.
        spaced = re.sub(r"(?<=\d) (?=\d)", "x", re.sub(r"[\s_-]+", " ", text))
        for name, arch in self.gpus.items():
            if re.fullmatch(rf"({_BRANDS})*{_plain(name)}([a-z].*)?", _plain(spaced)):
                return arch
        try:
            return f"sm_{parse_arch(text).number}"
        except InvalidValue:
            hint = (
                f"write sm_90, 9.0, gfx942, native, or a name; {suggest(text.upper(), self.gpus)}"
            )
            raise InvalidValue(f"{text!r} is not a GPU", hint) from None

    def cubin_driver(self, cuda_major: int) -> int:
        return max((d for major, d in self.cubin_drivers.items() if major <= cuda_major), default=0)

    def ptx_driver(self, isa: str) -> int:
        wanted = version_of(isa)
        return max(
            (d for known, d in self.ptx_drivers.items() if version_of(known) <= wanted), default=0
        )


class Manylinux(Model):
    libraries: OneOrMany[Text]
    aliases: dict[str, Text]
    limits: dict[str, dict[str, Text]]
    exceptions: dict[str, dict[str, Text]]

    def provides(self, soname: str) -> bool:
        return any(fnmatchcase(soname, pattern) for pattern in self.libraries)

    def promise(self, platform_tag: str) -> dict[str, str] | None:
        """The newest symbol versions that a wheel with this tag may need."""
        numbered = re.match(r"manylinux_(\d{1,4})_(\d{1,4})_", platform_tag)
        glibc = (
            ".".join(numbered.groups())
            if numbered
            else self.aliases.get(platform_tag.partition("_")[0])
        )
        if glibc is None:
            return None
        earlier = [known for known in self.limits if version_of(known) <= version_of(glibc)]
        limits = self.limits.get(max(earlier, key=version_of, default=""), {})
        machine = re.sub(r"^manylinux(_\d+_)?\d+_", "", platform_tag)
        return {"GLIBC": glibc, **limits, **self.exceptions.get(f"{glibc} {machine}", {})}


def _plain(text: str) -> str:
    return re.sub(r"[\s_-]", "", text.lower())
