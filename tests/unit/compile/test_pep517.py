import time
from types import SimpleNamespace

import pytest

from cubake.compile.pep517 import Backend
from cubake.compile.session import Session
from cubake.errors import TimedOut
from cubake.spec.project import Project
from cubake.spec.recipe import Settings


class HangingSandbox:
    """A sandbox in which every command uses up its time."""

    def __init__(self, folder):
        self.folder, self.env, self.timeouts = folder, {}, []

    def host(self, name):
        return self.folder

    __getitem__ = host

    def run(self, command, log, *, timeout, **options):
        self.timeouts.append(timeout)
        raise TimedOut("python ran out of time", "raise build.timeout")


def test_a_question_to_the_back_end_gets_a_part_of_the_builds_time(tmp_path):
    sandbox = HangingSandbox(tmp_path)
    job = SimpleNamespace(settings=Settings(), cell=SimpleNamespace(sdist=False))
    session = Session(job, sandbox, None, None, time.monotonic() + 6 * 3600, None)
    backend = Backend(session, Project(is_python=True))
    with pytest.raises(TimedOut, match="for its build requirements ran out of time"):
        backend.build_requirements()
    with pytest.raises(TimedOut, match="the build ran out of time"):
        backend.build()
    assert sandbox.timeouts[0] == 1800 < sandbox.timeouts[1]
