"""The model of `toolchains/data/manylinux.toml`: what a wheel may take from the user's system."""

import re
from fnmatch import fnmatchcase

from cubake.spec.model import Model, OneOrMany, Text
from cubake.spec.names import version_of


class Manylinux(Model):
    """The system libraries and symbol versions that each manylinux platform tag allows."""

    libraries: OneOrMany[Text]
    """Globs of the libraries that every manylinux system has."""
    aliases: dict[str, Text]
    """The glibc version of each older tag, such as `manylinux2014`."""
    limits: dict[str, dict[str, Text]]
    """The newest symbol versions of the C++ library, from each glibc version on."""
    exceptions: dict[str, dict[str, Text]]
    """The limits that differ on one CPU, under keys such as `2.17 aarch64`."""

    def provides(self, soname: str) -> bool:
        return any(fnmatchcase(soname, pattern) for pattern in self.libraries)

    def tag_limits(self, platform_tag: str) -> dict[str, str] | None:
        """Return the newest symbol versions that the tag allows, or None if it is not manylinux."""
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
