"""Formats a target's test results as JUnit XML and as Markdown."""

import re
from pathlib import PurePosixPath
from xml.etree import ElementTree

from cubake.records.test_results import StageResult, TargetResult

_NOT_XML = re.compile(r"\x1b\[[0-9;]*[mK]|[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def as_junit(result: TargetResult) -> str:
    root = ElementTree.Element("testsuites", name=result.target)
    suites = {
        PurePosixPath(file.path).name: (file.sha256, file.stages)
        for file in result.artifacts
        if file.stages
    }
    if result.error:
        suites["device"] = "", (StageResult(name="probe", status="failed", error=result.error),)
    for name, (sha256, stages) in suites.items():
        statuses = [stage.status for stage in stages]
        counts = len(stages), statuses.count("failed"), statuses.count("skipped"), 0
        totals = dict(
            zip(("tests", "failures", "skipped", "errors"), map(str, counts), strict=True)
        )
        suite = ElementTree.SubElement(root, "testsuite", totals, name=f"{result.target}: {name}")
        properties = ElementTree.SubElement(suite, "properties")
        for key, value in {"sha256": sha256, "gpu": result.gpu, "driver": result.driver}.items():
            if value:
                ElementTree.SubElement(properties, "property", name=key, value=value)
        for stage in stages:
            case = ElementTree.SubElement(
                suite, "testcase", classname=name, name=stage.name, time=str(stage.seconds)
            )
            # flakyFailure comes from Maven Surefire, and most JUnit readers understand it.
            tags = {"failed": "failure", "skipped": "skipped", "flaky": "flakyFailure"}
            if stage.status in tags:
                text = _NOT_XML.sub("", stage.error) or f"passed at attempt {stage.attempts}"
                message = text.partition("\n")[0]
                ElementTree.SubElement(case, tags[stage.status], message=message).text = text
    ElementTree.indent(root)
    return ElementTree.tostring(root, "unicode", xml_declaration=True) + "\n"


def as_markdown(result: TargetResult) -> str:
    device = f"{result.gpu}, driver {result.driver}" if result.gpu else "no GPU"
    blocks = [f"## Tests on {result.target} ({device})"]
    if result.error:
        blocks.append(fenced(result.error))
    rows = ["| File | Result | Stages |", "|---|---|---|"]
    details = []
    for file in result.artifacts:
        name = PurePosixPath(file.path).name
        stages = ", ".join(f"{s.name}: {s.status} ({s.seconds:.0f} s)" for s in file.stages)
        rows.append(f"| `{name}` | {file.status} | {stages or file.reason} |")
        for stage in file.stages:
            parts = [fenced(stage.error)] if stage.status == "failed" else []
            if stage.summary:
                parts.append(stage.summary)
            if parts:
                details += [f"### {stage.name}: `{name}`", *parts]
    if result.artifacts:
        blocks.append("\n".join(rows))
    return "\n\n".join([*blocks, *details]) + "\n\n"


def fenced(text: str) -> str:
    """Return `text` as a Markdown code block, with a fence that the text cannot close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
