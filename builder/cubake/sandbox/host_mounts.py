"""Showing a sandbox what is installed on this machine."""

from collections.abc import Iterable
from pathlib import Path

from cubake.plan.installed import InstalledFramework
from cubake.sandbox.spec import Sandbox

# What is installed needs this machine's glibc, not the sandbox's old one.
_LOADER = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache", "/etc/alternatives")


def expose_libraries(sandbox: Sandbox, folders: Iterable[Path]) -> None:
    """This machine's system libraries, and those in `folders`."""
    sandbox.host_libraries = True
    shown: list[Path] = []
    for path in (*map(Path, _LOADER), *folders):
        if path.exists() and not any(path.is_relative_to(parent) for parent in shown):
            sandbox.expose(path)
            shown.append(path)


def expose_framework(sandbox: Sandbox, installed: InstalledFramework) -> list[Path]:
    """Mount it with the libraries that it loads, and return its site folders as seen inside."""
    expose_libraries(sandbox, installed.library_folders)
    if others := [f for f in installed.library_folders if not str(f).startswith(_LOADER)]:
        # It may have found these through the caller's LD_LIBRARY_PATH.
        sandbox.env["LD_LIBRARY_PATH"] = ":".join(str(f) for f in others if "python3" not in str(f))
    return [
        sandbox.mount(f"framework{number or ''}", site)
        for number, site in enumerate(installed.sites)
    ]
