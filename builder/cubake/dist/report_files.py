"""Names and recognises the files that the HTML report leaves in a dist folder."""

from pathlib import Path

PAGE_TITLE = "cubake report"
NOTED_CONTENTS = "logs/.contents.json"
"""Caches each artifact's size and GPUs, so that the report does not open it at every build."""


def is_report(file: Path) -> bool:
    """Whether `file` is a report page that cubake wrote."""
    if not file.is_file():
        return False
    with file.open("rb") as page:
        return f"<title>{PAGE_TITLE}</title>".encode() in page.read(1024)
