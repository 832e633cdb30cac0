"""The audit: the same rules for `cubake inspect` and for every build."""

from collections.abc import Sequence

from cubake.audit import filerules, gpurules, linkrules
from cubake.audit.contents import Contents
from cubake.audit.expectations import Expectations
from cubake.plan.records import Finding

_RULES = (
    filerules.damage,
    filerules.metadata,
    filerules.platform_tag,
    gpurules.kernel_images,
    gpurules.driver_version,
    linkrules.driver,
    linkrules.rpaths,
    linkrules.libraries,
    linkrules.framework_symbols,
    filerules.size,
)


def audit(together: Sequence[Contents], expected: Expectations) -> list[Finding]:
    """`together` is one file, or the packages that one build split its files into."""
    findings = list(gpurules.architectures(together, expected))
    return findings + [
        f for contents in together for rule in _RULES for f in rule(contents, expected)
    ]
