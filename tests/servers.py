"""Loopback servers and local repositories that a project's build downloads from."""

import contextlib
import functools
import http.server
import tarfile

from cubake import files
from helpers import commit, git, serving, write


class _Files(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving_folder(folder):
    folder.mkdir(exist_ok=True)
    with serving(functools.partial(_Files, directory=folder)) as address:
        yield address


def repository(folder, content, tag=None):
    """Commit `content`, and return the commit. A `tag` is made, or moved there."""
    made = commit(write(folder, content))
    if tag:
        git(folder, "tag", "--force", "--annotate", "--message", tag, tag)
    return made


def tarball(file, top, content):
    folder = write(file.parent / f"{file.name}.d" / top, content)
    with tarfile.open(file, "w:gz") as archive:
        archive.add(folder, top)
    return files.sha256(file)
