"""Reads the oldest Python that a project's abi3 wheel serves."""

import re
from collections.abc import Mapping
from typing import Any


def abi_floor(tool: Mapping[str, Mapping[str, Any]], setup_cfg: str, setup_py: str) -> str | None:
    """Return the floor, such as `3.12`, that the `[tool]` tables or setuptools' files state."""
    tags = []
    for name, table, key in (
        ("scikit-build", "wheel", "py-api"),
        ("distutils", "bdist_wheel", "py-limited-api"),
        ("distutils", "bdist_wheel", "py_limited_api"),
    ):
        if isinstance(settings := tool.get(name, {}).get(table), dict):
            tags.append(str(settings.get(key, "")))
    tags += re.findall(r"^py[_-]limited[_-]api *[=:] *(\w+)", setup_cfg, re.M)
    # A script that looks at Python's version may well choose the tag by it.
    if not re.search(r"version_info|hexversion|python_version", setup_py):
        tags += re.findall(r"""^[^#\n]*["']py_limited_api["']: *["'](\w+)["']""", setup_py, re.M)
    return next(filter(None, map(python_of_tag, tags)), None)


def python_of_tag(tag: str) -> str | None:
    """Return `3.12` for `cp312`, and None for any other kind of tag."""
    found = re.match(r"cp3(\d{1,3})\b", tag)
    return f"3.{found[1]}" if found else None
