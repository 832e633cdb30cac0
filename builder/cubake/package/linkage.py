"""Works out where each library that a wheel links will come from on the user's machine."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cubake.formats.elf import Elf
from cubake.formats.wheel import UnpackedWheel
from cubake.plan.job import Job
from cubake.plan.requirements import loaded_by, runtime_requirement, runtime_wheel


@dataclass(frozen=True)
class Linkage:
    """The RPATHs and the requirements with which a wheel's binaries find their libraries."""

    rpaths: dict[Path, list[str]] = field(default_factory=dict)
    """The search path that each binary of the wheel should have."""
    provided: set[str] = field(default_factory=set)
    """Libraries that must not be bundled."""
    requirements: set[str] = field(default_factory=set)


class LibraryResolver:
    """Finds libraries in the wheel itself, the GPU driver, NVIDIA's wheels and other packages.

    `site` is the build's site-packages folder on the host. `site_inside` holds its paths in the
    sandbox.
    """

    def __init__(self, job: Job, site: Path, site_inside: Sequence[Path]) -> None:
        self._job = job
        self._site = site
        self._site_inside = site_inside

    def link(self, wheel: UnpackedWheel, binaries: Mapping[Path, Elf]) -> Linkage:
        linkage = Linkage()
        places = {member: wheel.installed_path(member) or member for member in binaries}
        own = {place.name: place.parent for place in places.values()}
        for member, elf in binaries.items():
            home = places[member].parent
            rpaths = [path for path in elf.rpaths if path.startswith(("$ORIGIN", "${ORIGIN}"))]
            reached = {
                os.path.normpath(re.sub(r"^\$\{?ORIGIN\}?", str(home), path)) for path in rpaths
            }
            for soname in elf.needed:
                folders = [own[soname]] if soname in own else self._outside(soname, elf, linkage)
                for folder in folders:
                    if str(folder) not in reached:
                        reached.add(str(folder))
                        rpaths.append(f"$ORIGIN/{os.path.relpath(folder, home)}".removesuffix("/."))
                if folders or self._job.catalog.libraries.is_users(soname):
                    linkage.provided.add(soname)
            linkage.rpaths[member] = rpaths
        return linkage

    def _outside(self, soname: str, elf: Elf, linkage: Linkage) -> list[Path]:
        """Return the folders in site-packages where another package may put a library."""
        job = self._job
        library = job.catalog.libraries.owner(soname)
        if library and (wheel := runtime_wheel(job, library)):
            major = re.search(r"\.so\.(\d+)", soname)
            requirement = runtime_requirement(job, library, int(major[1]) if major else None)
            linkage.requirements.update([requirement or wheel.name, *loaded_by(job, library)])
            return [Path(folder) for folder in (wheel.folder, *wheel.other_folders)]
        folders = [
            Path(path).relative_to(site)
            for path in elf.rpaths
            for site in self._site_inside
            if Path(path).is_relative_to(site)
        ]
        found = next(
            (folder for folder in folders if (self._site / folder / soname).exists()), None
        )
        found = found or framework_folder(job, self._site, soname)
        return [found] if found else []


def framework_folder(job: Job, site: Path, soname: str) -> Path | None:
    """Return the folder in site-packages where the job's framework has the library, if it does."""
    packages = job.cell.framework.config.packages if job.cell.framework else ()
    folders = (Path(package, sub) for package in packages for sub in ("", "lib", "python"))
    return next((folder for folder in folders if (site / folder / soname).exists()), None)
