"""Writes a software bill of materials in the CycloneDX format."""

import datetime
import json
from collections.abc import Mapping

from cubake import __version__

FILE = "cubake.cdx.json"

Component = dict[str, object]


def component(name: str, version: str | None, role: str) -> Component:
    """Describe one library or package. Those of the roles `toolchain` and `build` do not ship."""
    return {
        "type": "library",
        "name": name,
        **({"version": version} if version else {}),
        "scope": "excluded" if role in ("toolchain", "build") else "required",
        "properties": [{"name": "cubake:role", "value": role}],
    }


def render(subject: Mapping[str, str], components: list[Component], epoch: int) -> str:
    """Return the document for the artifact `subject`. It is dated `epoch`, not by the clock."""
    time = datetime.datetime.fromtimestamp(epoch, datetime.UTC)
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "timestamp": time.isoformat(),
            "tools": {
                "components": [{"type": "application", "name": "cubake", "version": __version__}]
            },
            "component": subject,
        },
        "components": list({json.dumps(c): c for c in components}.values()),  # each only once
    }
    return json.dumps(document, indent=1) + "\n"
