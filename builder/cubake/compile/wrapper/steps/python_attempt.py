"""Tries to compile preprocessed texts without Python's headers, and remembers when that fails."""

import os
import re
from collections.abc import Callable

from .. import cachekey
from .python_free import without_python
from .runner import StepRunner
from .step import StepFailed, read_file, write_file

_MACHINE_FAULT = re.compile(
    rb"(?i)signal terminated program|out of memory|memory exhausted|no space left|quota exceeded"
)


def attempt_without_python(
    texts: list[str], command: list[str], runner: StepRunner, compile_texts: Callable[[], bytes]
) -> bytes | None:
    """Call `compile_texts` with the files `texts` reduced, and return what it printed.

    If they must be compiled whole instead, leave them as they were and return None.
    """
    runner.intermediates.update(f"{path}.{end}" for path in texts for end in ("reduced", "whole"))
    if not all(_write_reduced(path, runner) for path in texts):
        return None
    hashes = [cachekey.file_hash(f"{path}.reduced") for path in texts]
    failure_key = cachekey.hashed(runner.config["step_key"], "needs Python", command, hashes)
    if runner.store.get(failure_key):
        return None
    for path in texts:
        os.rename(path, f"{path}.whole")
        os.rename(f"{path}.reduced", path)
    try:
        return compile_texts()
    except StepFailed as failure:
        if failure.result.status > 128 or _MACHINE_FAULT.search(failure.result.output):
            raise  # a lack of memory or disk space must not decide which text is compiled
    runner.store.put(failure_key, True)
    for path in texts:
        os.rename(f"{path}.whole", path)
    return None


def _write_reduced(path: str, runner: StepRunner) -> bool:
    folders = runner.config["python_headers"]
    if text := folders and without_python(read_file(path), **folders):
        write_file(f"{path}.reduced", text)
    return bool(text)
