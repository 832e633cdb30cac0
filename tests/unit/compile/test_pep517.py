import time
from types import SimpleNamespace

import pytest

from cubake import process
from cubake.compile.compilation import Compilation
from cubake.compile.pep517 import Backend
from cubake.errors import TimedOut
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.spec.project import Project
from cubake.spec.recipe import Settings


def test_a_query_to_the_back_end_gets_a_part_of_the_builds_time(tmp_path, monkeypatch):
    timeouts = []

    def hang(command, *, timeout, **options):
        timeouts.append(timeout)
        raise TimedOut("python ran out of time", "raise build.timeout")

    monkeypatch.setattr(process, "run", hang)
    sandbox = BuildSandbox(None, tmp_path, tmp_path, 0)
    for name in ("tools", "tmp", "src", "build", "out", "venv", "drivers", "kit"):
        sandbox = sandbox.with_folder(name)
    job = SimpleNamespace(settings=Settings(), engine="pep517")
    compilation = Compilation(job, sandbox, None, time.monotonic() + 6 * 3600)
    backend = Backend(compilation, Project(is_python=True))
    with pytest.raises(TimedOut, match="for its build requirements ran out of time"):
        backend.build_requirements()
    with pytest.raises(TimedOut, match="the build ran out of time"):
        backend.build()
    assert timeouts[0] == 1800 < timeouts[1]
