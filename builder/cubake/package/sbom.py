"""The CycloneDX bill of materials of an artifact."""

import datetime
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import quote

from cubake import __version__
from cubake.envs.installed import read_installed
from cubake.envs.job_locks import JobLocks
from cubake.envs.locked_env import LockedEnv
from cubake.plan.job import Job
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.spec.names import split_conda_name

FILE = "cubake.cdx.json"

Component = dict[str, object]


def bill_of_materials(
    job: Job,
    name: str,
    version: str,
    bundled: Iterable[str],
    locks: JobLocks,
    sandbox: BuildSandbox,
) -> str:
    """`bundled` names the shared libraries that were copied in. Nothing here reads the clock."""
    components = [
        *(_library(file, "bundled", sandbox) for file in sorted(bundled)),
        *(_library(file, "static", sandbox) for file in sorted(_static_archives(sandbox))),
        *_packages(locks.toolchain, "toolchain"),
        *(
            c
            for n in ("headers", "target")
            if n in locks.base
            for c in _packages(locks.base[n], "toolchain")
        ),
        *_packages(locks.build, "build"),
    ]
    if job.toolkit:
        components.append(
            component(f"{job.toolkit.kind}-toolkit", job.toolkit.version, "toolchain")
        )
    return render({"type": "library", "name": name, "version": version}, components, sandbox.epoch)


def render(subject: Mapping[str, str], components: list[Component], epoch: int) -> str:
    time = datetime.datetime.fromtimestamp(epoch, datetime.UTC)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": time.isoformat(),
            "tools": {
                "components": [{"type": "application", "name": "cubake", "version": __version__}]
            },
            "component": subject,
        },
        "components": list({json.dumps(c): c for c in components}.values()),  # each only once
    }
    return json.dumps(document, indent=1) + "\n"


def component(name: str, version: str | None, role: str) -> Component:
    return {
        "type": "library",
        "name": name,
        **({"version": version} if version else {}),
        "scope": "excluded" if role in ("toolchain", "build") else "required",
        "properties": [{"name": "cubake:role", "value": role}],
    }


def _packages(locks: LockedEnv, role: str) -> Iterator[Component]:
    for pin, hashes in locks.hashes.items():
        if locks.request.kind == "conda":
            name, version, build = split_conda_name(pin)
            purl = f"pkg:conda/{name}@{quote(version)}?build={quote(build)}&channel=conda-forge"
        else:
            name, _, version = pin.partition("==")
            purl = f"pkg:pypi/{name}@{quote(version)}"
        digests = [{"alg": "SHA-256", "content": sha256} for sha256 in hashes]
        yield component(name, version, role) | {"purl": purl, "hashes": digests}


def _library(file: str, role: str, sandbox: BuildSandbox) -> Component:
    """With the version of the package that it came from."""
    original = re.sub(r"-[0-9a-f]{8}(?=\.)", "", file)
    for prefix in sandbox.host.mounted("needs", "target", "toolchain"):
        for package in read_installed(prefix).values():
            if any(Path(path).name == original for path in package.libraries):
                return component(file, package.version, role) | {"group": package.name}
    return component(file, None, role)


def _static_archives(sandbox: BuildSandbox) -> set[str]:
    """Those from outside the project that the linker took members of, by its map files."""
    found = set()
    for file in sandbox.host.tmp.glob("link-*.map"):
        with file.open(errors="replace") as lines:
            for line in lines:
                if line.startswith(("Discarded input sections", "Memory Configuration")):
                    break
                if member := re.match(r"(/\S+\.a)\(", line):
                    found.add(Path(member[1]))
    own = [sandbox.source, sandbox.build, sandbox.tmp, sandbox.linker_scripts]
    return {path.name for path in found if not any(map(path.is_relative_to, own))}
