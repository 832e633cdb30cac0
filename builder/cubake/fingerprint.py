"""Identifies the code of this copy of cubake, which its version number does not."""

import functools
from pathlib import Path

from cubake import files


@functools.cache
def code_hash(package: str = "") -> str:
    """Hash the source of cubake, or of one of its packages, such as `compile`.

    Cache keys and the cluster's handshake hold it. Artifacts must not, or two releases of cubake
    could never build the same bytes.
    """
    root = Path(__file__).parent / package
    return files.digest(
        {path.relative_to(root).as_posix(): files.sha256(path) for path in root.rglob("*.py")}
    )
