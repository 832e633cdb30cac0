"""Runs the audit rules, which are the same for `cubake inspect` and for every build."""

from collections.abc import Sequence

from cubake.audit import file_rules, gpu_rules, link_rules, metadata_rules
from cubake.audit.contents import Contents
from cubake.audit.policy import AuditPolicy
from cubake.records.manifest import Finding

_RULES = (
    file_rules.corrupt_binaries,
    metadata_rules.file_name,
    metadata_rules.retired_requirements,
    file_rules.platform_tag,
    gpu_rules.kernel_images,
    gpu_rules.driver_version,
    link_rules.driver,
    link_rules.rpaths,
    link_rules.libraries,
    link_rules.framework_symbols,
    file_rules.size,
)


def audit(together: Sequence[Contents], policy: AuditPolicy) -> list[Finding]:
    """Run every rule on `together`: one file, or all the packages that one build produced."""
    findings = list(gpu_rules.architectures(together, policy))
    return findings + [
        f for contents in together for rule in _RULES for f in rule(contents, policy)
    ]
