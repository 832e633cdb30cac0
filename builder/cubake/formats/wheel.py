"""Unpacks a wheel, edits its metadata, and packs it to the same bytes every time."""

import base64
import csv
import io
import re
import shutil
import time
import zipfile
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from packaging.utils import canonicalize_name

from cubake import files, host, process
from cubake.errors import CubakeError
from cubake.formats import archives
from cubake.formats.deflate import Deflater


class Headers:
    """Edits a wheel's METADATA or WHEEL file as lines, since `email` would refold its text."""

    def __init__(self, path: Path) -> None:
        self._path = path
        text = path.read_text("utf-8", "surrogateescape")
        head, _, self._body = text.partition("\n\n")
        self._fields: list[str] = []
        for line in head.rstrip("\n").split("\n"):
            if line[:1] in (" ", "\t") and self._fields:
                self._fields[-1] += f"\n{line}"
            else:
                self._fields.append(line)

    def all(self, key: str) -> list[str]:
        return [field.partition(":")[2].strip() for field in self._fields if _is(field, key)]

    def get(self, key: str) -> str | None:
        return next(iter(self.all(key)), None)

    def set(self, key: str, values: Iterable[str]) -> None:
        """Replace every `key` line, in the place of the first, and save."""
        values = list(values)
        # A line that is not indented would start another field, or end them all.
        if broken := next((v for v in values if re.search(r"\r|\n(?![ \t])", v)), None):
            message = f"the wheel's {key} cannot be {broken!r}, which has a line break"
            raise CubakeError(message, "remove it from that name or value")
        place = next((n for n, field in enumerate(self._fields) if _is(field, key)), None)
        others = [field for field in self._fields if not _is(field, key)]
        place = len(others) if place is None else place
        self._fields = [*others[:place], *(f"{key}: {value}" for value in values), *others[place:]]
        text = "\n".join(self._fields) + "\n"
        if self._body:
            text += f"\n{self._body}"
        self._path.write_text(text, "utf-8", "surrogateescape")


def _is(field: str, key: str) -> bool:
    return field.lower().startswith(f"{key.lower()}:")


class UnpackedWheel:
    """A wheel that is unpacked into the folder `root`, where it is edited and then packed again."""

    def __init__(self, wheel: Path, root: Path) -> None:
        archives.unpack(wheel, root, wheel.name)
        self.root = root
        found = list(root.glob("*.dist-info"))
        if len(found) != 1 or not all((found[0] / n).is_file() for n in ("METADATA", "WHEEL")):
            raise CubakeError(f"{wheel.name} is not a wheel: it needs one complete .dist-info")
        self.info = found[0]

    @property
    def metadata(self) -> Headers:
        return Headers(self.info / "METADATA")

    @property
    def wheel(self) -> Headers:
        return Headers(self.info / "WHEEL")

    @property
    def tags(self) -> list[str]:
        return self.wheel.all("Tag")

    @property
    def file_name(self) -> str:
        parts = zip(*(tag.split("-") for tag in self.tags), strict=True)
        tags = [".".join(sorted(set(part))) for part in parts]
        return "-".join([self.info.stem, *self.wheel.all("Build"), *tags]) + ".whl"

    def installed_path(self, member: Path) -> Path | None:
        """Return a member's path in site-packages, or None for scripts, headers and data."""
        if member.parts[0] != f"{self.info.stem}.data":
            return member
        return Path(*member.parts[2:]) if member.parts[1] in ("purelib", "platlib") else None

    def rename(self, name: str, version: str) -> None:
        self.metadata.set("Name", [name])
        self.metadata.set("Version", [version])
        stem = f"{canonicalize_name(name).replace('-', '_')}-{version}"
        if (data := self.info.with_suffix(".data")).is_dir():
            data.rename(self.root / f"{stem}.data")
        self.info = self.info.rename(self.root / f"{stem}.dist-info")

    def pack(self, folder: Path, epoch: int, *, compress: bool = True, threads: int = 0) -> Path:
        record = self.info / "RECORD"
        record.unlink(missing_ok=True)
        members = sorted(files.walk(self.root), key=lambda path: path.is_relative_to(self.info))
        rows = io.StringIO()
        writer = csv.writer(rows, lineterminator="\n")
        for path in members:
            digest = base64.urlsafe_b64encode(bytes.fromhex(files.sha256(path))).decode()
            size = path.stat().st_size
            writer.writerow([path.relative_to(self.root), f"sha256={digest.rstrip('=')}", size])
        writer.writerow([record.relative_to(self.root), "", ""])
        record.write_text(rows.getvalue(), "utf-8")

        folder.mkdir(parents=True, exist_ok=True)
        threads = threads or host.cores()
        with (
            ThreadPoolExecutor(threads) as pool,
            zipfile.ZipFile(folder / self.file_name, "w") as zip,
        ):
            for path in (*members, record):
                process.check_cancelled()
                entry = zipfile.ZipInfo(str(path.relative_to(self.root)), time.gmtime(epoch)[:6])
                entry.external_attr = (0o100755 if path.stat().st_mode & 0o100 else 0o100644) << 16
                entry.compress_type = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
                entry.file_size = path.stat().st_size
                with path.open("rb") as content, zip.open(entry, "w") as member:
                    if compress:
                        # zipfile has no public way to take another compressor or its output.
                        vars(member)["_compressor"] = Deflater(pool, 2 * threads)
                    shutil.copyfileobj(content, member, 1 << 20)
        return folder / self.file_name
