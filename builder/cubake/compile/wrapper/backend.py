"""Calls one hook of a project's PEP 517 back end, through `build`, and saves its result."""

import json
import os
import sys


def main() -> None:
    path = sys.argv[1]
    with open(path) as file:
        request = json.load(file)
    sys.path.append(request["build_tools"])
    import build

    kind, settings, out = request["kind"], request["settings"], os.path.dirname(path)
    result: object
    try:
        builder = build.ProjectBuilder(os.getcwd(), request["python"])
        if request["hook"] == "requires":
            result = sorted(builder.get_requires_for_build(kind, settings))
        elif request["hook"] == "metadata":
            result = builder.prepare(kind, out, settings)
        else:
            result = builder.build(kind, out, settings)
    except (build.BuildException, build.BuildBackendException) as error:
        sys.exit(f"build: {error}")
    with open(path, "w") as file:
        json.dump(result, file)
