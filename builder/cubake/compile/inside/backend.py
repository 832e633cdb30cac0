"""Calls one hook of a project's PEP 517 back end, through `build`, and saves its answer."""

import json
import os
import sys


def main() -> None:
    path = sys.argv[1]
    with open(path) as file:
        order = json.load(file)
    sys.path.append(order["drivers"])
    import build

    kind, settings, out = order["kind"], order["settings"], os.path.dirname(path)
    answer: object
    try:
        builder = build.ProjectBuilder(os.getcwd(), order["python"])
        if order["hook"] == "requires":
            answer = sorted(builder.get_requires_for_build(kind, settings))
        elif order["hook"] == "metadata":
            answer = builder.prepare(kind, out, settings)
        else:
            answer = builder.build(kind, out, settings)
    except (build.BuildException, build.BuildBackendException) as error:
        sys.exit(f"build: {error}")
    with open(path, "w") as file:
        json.dump(answer, file)
