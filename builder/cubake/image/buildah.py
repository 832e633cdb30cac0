"""Building and running images with no engine. All use of buildah is here."""

import getpass
import json
import os
import resource
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from cubake import files, host, process
from cubake.cache.cache import Cache
from cubake.errors import CommandError, CubakeError
from cubake.formats import oci
from cubake.log import JobLog


@dataclass(frozen=True)
class BuildahOptions:
    containerfile: Path
    context: Path
    platform: str
    epoch: int
    args: Mapping[str, str]
    base: str | None
    """Takes the place of the first FROM."""
    stage: str | None
    contexts: Mapping[str, Path]
    network: bool
    reuse: bool
    timeout: float


@dataclass(frozen=True)
class Buildah:
    tools: Path
    cache: Cache
    log: JobLog

    @cached_property
    def driver(self) -> str:
        """overlay where it works. vfs copies every layer, and gives other digests."""
        command = [*self._command("overlay"), "info"]
        return "overlay" if process.capture(command, env=self._environment()) else "vfs"

    @cached_property
    def _private(self) -> list[str]:
        """In a mount namespace of its own, a killed build leaves nothing mounted."""
        unshare = os.geteuid() == 0 and host.program("unshare")
        return [unshare, "--mount"] if unshare and _works([unshare, "--mount", "true"]) else []

    def load(self, manifest: Path, scratch: Path) -> str:
        """Return a name that stands for these bytes alone."""
        name = f"localhost/cubake:{manifest.name}"
        source = oci.view(manifest, scratch / f"view-{secrets.token_hex(4)}")
        id = self._run("pull", *self._policy(), "--quiet", source).split()[-1]
        self._run("tag", id, name)
        return name

    def build(self, order: BuildahOptions, scratch: Path) -> Path:
        """Return the image's manifest, in a layout under `scratch`."""
        self._run(
            *("build", *self._policy(), *self._isolation(order.network), "--force-rm"),
            *(
                "--layers",
                "--format=oci",
                "--identity-label=false",
                *["--no-cache"] * (not order.reuse),
            ),
            *(f"--source-date-epoch={order.epoch}", "--rewrite-timestamp"),
            f"--platform=linux/{oci.ARCHITECTURES[order.platform]}",
            f"--pull={'never' if self.cache.offline else 'missing'}",
            *(f"--build-arg={name}={value}" for name, value in order.args.items()),
            *(f"--build-context={name}={path}" for name, path in order.contexts.items()),
            *[f"--from={order.base}"] * bool(order.base),
            *[f"--target={order.stage}"] * bool(order.stage),
            *(f"--iidfile={scratch}/id", f"--file={order.containerfile}", str(order.context)),
            timeout=order.timeout,
        )
        id = (scratch / "id").read_text().removeprefix("sha256:")
        gzip = ["--disable-compression=false", "--compression-format=gzip", "--force-compression"]
        self._run("push", *self._policy(), *gzip, id, f"oci:{scratch}/layout:image")
        return oci.only_manifest(scratch / "layout")

    def run(
        self, image: str, command: Sequence[str], mounts: Mapping[Path, Path], timeout: float
    ) -> None:
        """In a new container with no network. `mounts` has each folder by its place inside."""
        container = f"cubake-{secrets.token_hex(6)}"
        self._run("from", *self._policy(), *_limits(), "--pull=never", f"--name={container}", image)
        try:
            options = [f"--volume={folder}:{inside}" for inside, folder in mounts.items()]
            options += [*self._isolation(False, limits=False), f"--workingdir={next(iter(mounts))}"]
            self._run("run", *options, container, "--", *command, timeout=timeout)
        finally:
            with suppress(CubakeError):
                self._run("rm", container)

    def forget(self) -> None:
        """Empty its storage. A plain user cannot: the files belong to subordinate ids."""
        with suppress(CommandError):
            self._run("rm", "--all")
            self._run("rmi", "--all", "--force")

    def _run(self, *arguments: str, timeout: float | None = None) -> str:
        return process.run(
            [*self._command(self.driver), *arguments],
            env=self._environment(),
            log=self.log,
            timeout=timeout,
            shown=["buildah", *arguments],
        )

    def _command(self, driver: str) -> list[str]:
        root = self.cache.area("images") / driver
        places = [f"--root={root}", f"--runroot={root}-run", f"--storage-driver={driver}"]
        return [*self._private, str(self.tools / "bin/buildah"), *places]

    def _environment(self) -> dict[str, str]:
        settings = self.cache.area("images") / f"{self.tools.name}.conf"
        helpers = json.dumps([str(self.tools / "lib/podman")])
        files.write_text(
            settings, f'[engine]\nhelper_binaries_dir = {helpers}\ncgroup_manager = "cgroupfs"\n'
        )
        caller = host.environment()
        caller.pop("SOURCE_DATE_EPOCH", None)
        path = f"{self.tools}/bin:{caller.get('PATH', '')}"
        scratch = str(self.cache.area("tmp"))
        return caller | {"PATH": path, "CONTAINERS_CONF": str(settings), "TMPDIR": scratch}

    def _policy(self) -> list[str]:
        policy = self.cache.area("images") / "policy.json"
        files.write_text(policy, '{"default": [{"type": "insecureAcceptAnything"}]}')
        return [f"--signature-policy={policy}"]

    def _isolation(self, network: bool, *, limits: bool = True) -> list[str]:
        # crun fails on some cgroups, and chroot cannot take the network away.
        options = [
            "--isolation=oci",
            "--runtime=runc",
            f"--network={'host' if network else 'none'}",
        ]
        return [*options, *_limits(), f"--http-proxy={str(network).lower()}"] if limits else options


def _works(command: Sequence[str]) -> bool:
    return process.capture(command, env=host.environment()) is not None


def _limits() -> list[str]:
    """Its defaults are above what a container or a CI runner may grant."""
    kinds = {"nofile": resource.RLIMIT_NOFILE, "nproc": resource.RLIMIT_NPROC}
    return [
        f"--ulimit={name}={n}:{n}" for name, k in kinds.items() for n in resource.getrlimit(k)[1:]
    ]


def what_is_lacking() -> list[str]:
    """What this user needs before an image's steps can run."""
    if os.geteuid() == 0:
        return []
    lacking = ["the uidmap package"] * (
        not (host.program("newuidmap") and host.program("newgidmap"))
    )
    names = {str(os.geteuid())}
    with suppress(KeyError, OSError):
        names.add(getpass.getuser())
    for table in map(Path, ("/etc/subuid", "/etc/subgid")):
        lines = table.read_text().splitlines() if table.exists() else []
        if not any(line.partition(":")[0] in names for line in lines):
            lacking.append(f"a range in {table}")
    return lacking
