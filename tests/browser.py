"""Chromium, from Debian's packages, unpacked in the cache so that the tests need no root."""

import os

from helpers import debian, output


def chromium(*arguments):
    root = debian("chromium", "chromium-common")
    folders = [root / "usr/lib/chromium"]
    for pattern in ("lib/*-linux-gnu", "usr/lib/*-linux-gnu", "usr/lib/*-linux-gnu/pulseaudio"):
        folders += root.glob(pattern)
    env = os.environ | {"LD_LIBRARY_PATH": ":".join(map(str, folders))}
    return output(root / "usr/lib/chromium/chromium", *arguments, env=env, timeout=300)
