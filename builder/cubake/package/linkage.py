"""Works out where each library that a wheel links will come from on the user's machine."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cubake.formats.elf import Elf
from cubake.formats.wheel import UnpackedWheel
from cubake.plan.job import Job
from cubake.plan.requirements import runtime_requirement, runtime_wheel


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
                folder = own.get(soname) or self._outside(soname, elf, linkage)
                if folder is not None and str(folder) not in reached:
                    reached.add(str(folder))
                    rpaths.append(f"$ORIGIN/{os.path.relpath(folder, home)}".removesuffix("/."))
                if folder is not None or self._job.catalog.libraries.is_users(soname):
                    linkage.provided.add(soname)
            linkage.rpaths[member] = rpaths
        return linkage

    def _outside(self, soname: str, elf: Elf, linkage: Linkage) -> Path | None:
        """Return the folder in site-packages of a library that another package brings."""
        job = self._job
        library = job.catalog.libraries.owner(soname)
        if library and (wheel := runtime_wheel(job, library)):
            major = re.search(r"\.so\.(\d+)", soname)
            requirement = runtime_requirement(job, library, int(major[1]) if major else None)
            linkage.requirements.add(requirement or wheel.name)
            return Path(wheel.folder)
        folders = [
            Path(path).relative_to(site)
            for path in elf.rpaths
            for site in self._site_inside
            if Path(path).is_relative_to(site)
        ]
        found = next(
            (folder for folder in folders if (self._site / folder / soname).exists()), None
        )
        return found or framework_folder(job, self._site, soname)


def framework_folder(job: Job, site: Path, soname: str) -> Path | None:
    """Return the folder in site-packages where the job's framework has the library, if it does."""
    packages = job.cell.framework.config.packages if job.cell.framework else ()
    folders = (Path(package, sub) for package in packages for sub in ("", "lib", "python"))
    return next((folder for folder in folders if (site / folder / soname).exists()), None)
