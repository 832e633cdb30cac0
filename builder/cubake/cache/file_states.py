"""Notices that a folder has changed, from its files' sizes, times and modes."""

import json
import os
import stat
from pathlib import Path

from cubake import files

Stamps = dict[str, list[int | str]]
"""For each path in a folder: its mode, its size and its time, or else the target of a link."""

_SECOND = 10**9


def marker_of(folder: Path) -> Path:
    """It exists only once the folder is complete. Its time is when it was last seen unchanged."""
    return folder.with_name(f"{folder.name}.whole")


def take(folder: Path) -> Stamps:
    stamps: Stamps = {}
    start, pending = len(str(folder)) + 1, [str(folder)]
    while pending:
        try:
            entries = list(os.scandir(pending.pop()))
        except OSError:
            continue  # its files then count as removed
        for entry in entries:
            name = entry.path[start:]
            try:
                if entry.is_symlink():
                    stamps[name] = [os.readlink(entry.path)]
                elif entry.is_dir():
                    stamps[name] = []
                    pending.append(entry.path)
                else:
                    found = entry.stat()
                    stamps[name] = [stat.S_IMODE(found.st_mode), found.st_size, found.st_mtime_ns]
            except FileNotFoundError:
                continue
    return stamps


def record(folder: Path) -> Stamps:
    """Mark the folder as complete, as it is now."""
    stamps = take(folder)
    files.write_text(marker_of(folder), json.dumps(list(stamps.items())))
    return stamps


def recorded(folder: Path) -> Stamps | None:
    """What `record` wrote, or None if the folder has no such marker."""
    try:
        rows = json.loads(marker_of(folder).read_bytes())
        return dict(rows) if isinstance(rows, list) else None
    except (OSError, ValueError, TypeError):
        return None


def changed_files(folder: Path, before: Stamps) -> list[Path]:
    """The files that were changed, added or removed."""
    now = take(folder)
    if now == before:
        return []
    names = [name for name in now | before if not _is_same(before.get(name), now.get(name))]
    return [folder / name for name in sorted(names) if not _is_renewable_bytecode(folder / name)]


def _is_same(before: list[int | str] | None, now: list[int | str] | None) -> bool:
    match before, now:
        case [mode, size, int(time)], [_, _, _]:
            # tar and other archivers keep only whole seconds.
            return now in (before, [mode, size, time // _SECOND * _SECOND])
        case _:
            return before == now


def _is_renewable_bytecode(path: Path) -> bool:
    """Python writes bytecode as it runs, and compares it with the source before it uses it."""
    if path.name == "__pycache__":
        return True
    if path.parent.name != "__pycache__":
        return False
    try:
        with path.open("rb") as stream:
            is_never_compared = stream.read(8)[4:] == b"\1\0\0\0"  # PEP 552's unchecked hash
    except OSError:
        return True
    return not (is_never_compared and path.suffix == ".pyc")
