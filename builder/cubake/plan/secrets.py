"""Finds the secrets that a job's recipe gives to its build, and leaves them out of records."""

from collections.abc import Mapping
from typing import Any

from cubake.plan.job import Job
from cubake.redaction import MASK, is_secret, secret_values, strip_credentials
from cubake.spec.placeholders import fill
from cubake.spec.templates import templates


def secrets_of(job: Job) -> set[str]:
    """Return the passwords and tokens in the job's settings, with their placeholders filled in."""
    values = job.values() | {f"dir.{name}": "" for name in ("source", "recipe", "prefix")}
    values["image.base"] = ""
    found: set[str] = set()
    for key, template in templates(job.settings):
        found |= secret_values({key[-1]: fill(template, values)})
    return found


def without_secrets(data: Mapping[str, Any], job: Job) -> dict[str, Any]:
    """Return a dump of the job's settings or placeholders that is safe to show and to ship."""
    secrets = secrets_of(job)

    def public(name: str, value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: public(key, item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [public(name, item) for item in value]
        if not isinstance(value, str) or not value:
            return value
        is_variable = name in job.settings.vars or name.startswith("vars.")
        if is_secret(name, value) or (is_variable and value in secrets):
            return MASK
        return strip_credentials(value)

    return {name: public(name, value) for name, value in data.items()}
