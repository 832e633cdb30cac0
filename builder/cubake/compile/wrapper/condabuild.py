"""Runs conda-build, in its own Python, so that a package's `info/` folder holds no secret."""

import json
import os
import runpy
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

# The files in which conda-build records the recipe and its sources. The rest must stay exact.
_RECORDS = ("about.json", "git", "hash_input.json", "recipe/**/*.yaml", "recipe/*.yaml.template")


def main() -> None:
    redaction, *arguments = sys.argv[1:]
    strip_credentials = runpy.run_path(redaction)["strip_credentials"]
    secrets = json.loads(os.environ.pop("CUBAKE_SECRETS"))
    build: Any = import_module("conda_build.build")
    environ: Any = import_module("conda_build.environ")
    os_vars, create_info_files = environ.os_vars, build.create_info_files

    def os_vars_with_secrets(*args: Any, **options: Any) -> Any:
        # In the variant, like the other variables, they would be recorded and hashed.
        return os_vars(*args, **options) | secrets["variables"]

    def create_public_info_files(metadata: Any, *args: Any, **options: Any) -> Any:
        checksums = create_info_files(metadata, *args, **options)
        info = Path(metadata.config.info_dir)
        for pattern in _RECORDS:
            for file in info.glob(pattern):
                _remove_secrets(file, secrets["values"], strip_credentials)
        return checksums

    environ.os_vars, build.create_info_files = os_vars_with_secrets, create_public_info_files
    # It writes its channels' addresses into about.json, and has no setting against it.
    build.sanitize_channel = lambda channel: channel.rstrip("/").rpartition("/")[2]
    sys.exit(import_module("conda_build.cli.main_build").execute(arguments))


def _remove_secrets(file: Path, values: list[str], strip: Callable[[str], str]) -> None:
    text = strip(file.read_text("utf-8", "surrogateescape"))
    for value in values:
        text = text.replace(value, "hidden")  # a mask of stars would be an alias in YAML
    file.write_text(text, "utf-8", "surrogateescape")
