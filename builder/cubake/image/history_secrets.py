"""Keeps the secrets in a recipe's `image.args` out of the image's history and labels."""

from collections.abc import Mapping
from pathlib import Path

from cubake.errors import CubakeError
from cubake.formats import oci
from cubake.redaction import MASK, secret_values, strip_credentials


def without_secrets(manifest: Path, args: Mapping[str, str]) -> Path:
    """Return the manifest of the same image, with no secret in its history or its labels.

    buildah writes the value of each build argument into the history of every RUN step.
    """
    image, config = oci.read(manifest), oci.read(oci.parts(manifest)[0])
    settings = config.get("config") or {}
    for name, value in args.items():
        _require_unused(name, value, settings)
    secrets = sorted(secret_values(args), key=len, reverse=True)

    def public(text: str) -> str:
        text = strip_credentials(text)
        for secret in secrets:
            text = text.replace(secret, MASK)
        return text

    for step in config.get("history") or ():
        step |= {key: public(step[key]) for key in ("created_by", "comment") if key in step}
    if labels := settings.get("Labels"):
        settings["Labels"] = {name: public(value) for name, value in labels.items()}
    layout = manifest.parents[2]
    image["config"] = oci.describe(oci.write_blob(layout, config), image["config"]["mediaType"])
    return oci.write_blob(layout, image)


def _require_unused(name: str, value: str, settings: Mapping[str, list[str] | None]) -> None:
    """Fail if a secret is in ENV, ENTRYPOINT or CMD, where a mask would change what runs."""
    secrets = secret_values({name: value})
    if strip_credentials(value) != value:
        secrets.add(value)
    for key, instruction in {"Env": "ENV", "Entrypoint": "ENTRYPOINT", "Cmd": "CMD"}.items():
        if any(secret in text for text in settings.get(key) or () for secret in secrets):
            raise CubakeError(
                f"image.args.{name} holds a secret, and {instruction} copies it into the image",
                "use the argument only in RUN steps, which see it as a variable",
            )
