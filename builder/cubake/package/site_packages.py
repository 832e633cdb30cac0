"""Installs an unpacked wheel into a folder that becomes a conda package.

The `installer` library would change the package's files: it drops every `__pycache__` folder, and
its scripts name one Python's path.
"""

import configparser
import re
from pathlib import Path

from cubake import files
from cubake.formats.wheel import UnpackedWheel

# With this a script finds its Python in any prefix. After a form feed, `#` starts a comment in
# Python but not in sh. A string instead would displace the docstring and `__future__` imports.
_LAUNCHER = """\
#!/bin/sh
\f#/ 2>/dev/null; exec "$(dirname -- "$(realpath -- "$0")")/python" "$0" "$@"
"""
_ENTRY_POINT = """\
import sys
from {module} import {name}
sys.exit({call}())
"""


def install_into_prefix(wheel: UnpackedWheel, python: str, root: Path) -> None:
    site = root / "lib" / f"python{python}" / "site-packages"
    folders = {
        "scripts": root / "bin",
        "headers": root / "include" / f"python{python}" / (wheel.metadata.get("Name") or ""),
        "data": root,
    }
    for path in files.walk(wheel.root):
        member = path.relative_to(wheel.root)
        if place := wheel.installed_path(member):
            target = site / place
        else:
            target = folders.get(member.parts[1], root).joinpath(*member.parts[2:])
        files.copy(path, target)
        target.chmod(path.stat().st_mode)
        if target.parent == root / "bin":
            _make_runnable(target, target.read_bytes())
    info = site / wheel.info.name
    (info / "INSTALLER").write_text("conda\n")
    (info / "RECORD").unlink(missing_ok=True)  # without it, pip leaves conda's files alone
    entry_points = configparser.ConfigParser(delimiters="=", interpolation=None)
    entry_points.optionxform = str  # type: ignore[assignment, method-assign]
    entry_points.read(info / "entry_points.txt", encoding="utf-8")
    for section in filter(entry_points.has_section, ("console_scripts", "gui_scripts")):
        for script, reference in entry_points[section].items():
            module, _, call = re.sub(r"\s|\[.*", "", reference).partition(":")
            text = _ENTRY_POINT.format(module=module, name=call.partition(".")[0], call=call)
            _make_runnable(root / "bin" / Path(script).name, f"#!python\n{text}".encode())


def _make_runnable(script: Path, content: bytes) -> None:
    if re.match(rb"#!.*python", content):
        content = _LAUNCHER.encode() + content.partition(b"\n")[2]
    script.parent.mkdir(exist_ok=True)
    script.write_bytes(content)
    script.chmod(0o755)
