"""Defines `cubake schema`, which prints the JSON Schemas and the reference of keys."""

import json
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from cubake import files
from cubake.cli import terminal
from cubake.spec.reference import reference as key_reference
from cubake.spec.schema import FORMATS, json_schema


def schema(
    format: Literal["recipe", "workspace", "toolchain"] = "recipe",
    /,
    *,
    reference: bool = False,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
) -> None:
    """Print a file format's JSON Schema, for editors.

    Example: `cubake schema > recipe.schema.json`

    Parameters
    ----------
    format
        Default: recipe. A workspace is a cubake.toml.
    reference
        Print the reference of all keys instead, as Markdown.
    output
        Write every schema and the reference into this folder instead.
    """
    if output:
        texts = {
            f"{name}.schema.json": json.dumps(json_schema(each), indent=2) + "\n"
            for name, each in FORMATS.items()
        }
        for name, text in (texts | {"reference.md": key_reference()}).items():
            files.write_text(output / name, text)
            terminal.message(str(output / name), "wrote")
    elif reference:
        print(key_reference(), end="")
    else:
        terminal.print_json(json_schema(FORMATS[format]))
