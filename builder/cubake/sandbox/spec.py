"""Describes a sandbox as a frozen value, and runs commands in it with bubblewrap."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Self

from cubake import process
from cubake.log import JobLog
from cubake.redaction import redact

ROOT = Path("/cubake")

# Besides glibc, these are the libraries that a manylinux wheel may take from the system.
SYSTEM_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
_NETWORK_FILES = (
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/ssl",
    "/etc/pki",
    "/usr/share/ca-certificates",
)
_VARIABLES = {
    "USER": "builder",
    "LC_ALL": "C",
    "TZ": "UTC",
    "PYTHONUTF8": "1",
    "PYTHONHASHSEED": "0",
    "PYTHONNOUSERSITE": "1",
    "PYTHONDONTWRITEBYTECODE": "1",
}
_ETC = {
    "passwd": "builder:x:1000:1000::/cubake/home:/bin/bash\n",
    "group": "builder:x:1000:\n",
    "hosts": "127.0.0.1 localhost cubake\n",
}


@dataclass(frozen=True)
class Isolation:
    """The programs that this machine makes sandboxes with, as `detect_isolation` found them."""

    bubblewrap: Path | None
    """None where user namespaces are forbidden. Commands then run on the host's paths."""
    environment: Callable[[str], Path]
    """Installs `system` or `tools` on demand, so that a job found in the cache checks neither."""

    @property
    def isolated(self) -> bool:
        return self.bubblewrap is not None


@dataclass(frozen=True)
class Mount:
    """A file or folder of the host, and the path at which a sandbox's commands see it."""

    host: Path
    inside: Path
    option: Literal["--ro-bind", "--bind", "--dev-bind"] = "--ro-bind"


@dataclass(frozen=True)
class SandboxSpec:
    """The mounts, environment variables and `PATH` that a command runs with.

    `create` makes the bare one, and each `with_…` method returns a changed copy. `cubake shell`
    saves a spec to disk, so it must hold no secret: pass those to `run`.
    """

    bubblewrap: Path | None
    system: Path
    """The environment that supplies an old glibc and the other system libraries."""
    scratch: Path
    """The folder on the host that belongs to this sandbox."""
    epoch: int
    mounts: Mapping[str, Mount] = field(default_factory=dict)
    """A mount called `name` appears at `/cubake/name`. Other mounts are keyed by their path."""
    variables: Mapping[str, str] = field(default_factory=dict)
    path: tuple[Path, ...] = ()
    host_libraries: bool = False
    """Whether this machine's glibc is mounted in place of the old one."""
    network: bool = False

    @classmethod
    def create(cls, isolation: Isolation, scratch: Path, epoch: int) -> Self:
        """Set up `scratch`, and return a sandbox that has only a shell and the basic tools."""
        spec = cls(isolation.bubblewrap, isolation.environment("system"), scratch, epoch)
        spec = spec.with_mount("tools", isolation.environment("tools"))
        spec = spec.with_folder("home").with_folder("tmp").with_mount("shell", scratch / "shell")
        inside = {name: mount.inside for name, mount in spec.mounts.items()}
        (scratch / "shell").mkdir(exist_ok=True)
        for name, program in {"sh": "bash", "bash": "bash", "env": "env"}.items():
            (scratch / "shell" / name).unlink(missing_ok=True)
            (scratch / "shell" / name).symlink_to(inside["tools"] / "bin" / program)
        for name, text in _ETC.items():
            (scratch / name).write_text(text)
        own = {"HOME": inside["home"], "TMPDIR": inside["tmp"], "SOURCE_DATE_EPOCH": epoch}
        spec = spec.with_variables({**own, **_VARIABLES})
        return spec.with_path(inside["tools"] / "bin", inside["shell"])

    @property
    def isolated(self) -> bool:
        return self.bubblewrap is not None

    def mount_point(self, name: str) -> Path | None:
        """Return where a mount called `name` appears, or None if files stay at their own paths."""
        return ROOT / name if self.isolated else None

    def to_inside(self, host: Path) -> Path:
        """Return the path at which commands see `host`, which must be under some mount."""
        holders = [m for m in self.mounts.values() if host.is_relative_to(m.host)]
        mount = max(holders, key=lambda m: len(m.host.parts))
        return mount.inside / host.relative_to(mount.host)

    def with_mount(
        self, name: str, host: Path, *, writable: bool = False, inside: Path | None = None
    ) -> Self:
        inside = inside or self.mount_point(name) or host
        mount = Mount(host, inside, "--bind" if writable else "--ro-bind")
        return replace(self, mounts={**self.mounts, name: mount})

    def with_folder(self, name: str) -> Self:
        """Create the folder `name` in `scratch`, and mount it for writing."""
        (self.scratch / name).mkdir(parents=True, exist_ok=True)
        return self.with_mount(name, self.scratch / name, writable=True)

    def with_bind(self, host: Path, inside: Path | None = None, *, device: bool = False) -> Self:
        """Mount a part of the host read-only, outside `/cubake`, by default at its own path."""
        mount = Mount(host, inside or host, "--dev-bind" if device else "--ro-bind")
        return replace(self, mounts={**self.mounts, str(mount.inside): mount})

    def without_mounts(self, *names: str) -> Self:
        return replace(self, mounts={k: v for k, v in self.mounts.items() if k not in names})

    def with_variables(self, variables: Mapping[str, object]) -> Self:
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added})

    def without_variables(self, *names: str) -> Self:
        return replace(self, variables={k: v for k, v in self.variables.items() if k not in names})

    def with_path(self, *folders: Path) -> Self:
        """Put `folders` at the start of `PATH`."""
        return replace(self, path=(*folders, *self.path))

    def with_library_path(self, folder: Path) -> Self:
        """Put `folder` at the start of `LD_LIBRARY_PATH`."""
        folders = [str(folder), self.variables.get("LD_LIBRARY_PATH")]
        return self.with_variables({"LD_LIBRARY_PATH": ":".join(filter(None, folders))})

    def with_network(self, settings: Mapping[str, str]) -> Self:
        """Share this machine's network, name servers and certificates.

        `settings` are variables that name proxies and certificate files. Those that hold a login
        are left out of the spec, and `network_secrets` returns them for `run`.
        """
        spec = replace(self, network=True).with_variables(settings)
        spec = spec.without_variables(*network_secrets(settings))
        named = (Path(value) for name, value in settings.items() if "proxy" not in name.lower())
        for path in (*map(Path, _NETWORK_FILES), *named):
            mounted = any(path.is_relative_to(mount.inside) for mount in spec.mounts.values())
            if path.is_absolute() and path.exists() and not mounted:
                spec = spec.with_bind(path)
        return spec

    def environment(self) -> dict[str, str]:
        return {"PATH": ":".join(map(str, self.path)), **self.variables}

    def run(
        self,
        command: process.Command,
        log: JobLog,
        *,
        cwd: Path | None = None,
        secrets: Mapping[str, str] | None = None,
        timeout: float | None = None,
        shown: process.Command | None = None,
    ) -> str:
        """Run `command` and return its output. `secrets` are variables for this command alone."""
        cwd = cwd or self.mounts["home"].inside
        return process.run(
            self.command_line(command, cwd),
            env={**self.environment(), "PWD": str(cwd), **(secrets or {})},
            log=log,
            cwd=None if self.isolated else cwd,
            timeout=timeout,
            shown=shown or command,
        )

    def bash(
        self,
        script: str,
        log: JobLog,
        *,
        cwd: Path,
        secrets: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> str:
        command, shown = ["bash", "-e", "-o", "pipefail", "-c", script], ["bash", "-c", script]
        return self.run(command, log, cwd=cwd, secrets=secrets, timeout=timeout, shown=shown)

    def command_line(self, command: process.Command, cwd: Path) -> process.Command:
        """Return the command that runs `command` in this sandbox."""
        if self.bubblewrap is None:
            return command
        options: list[str | Path] = ["--unshare-all", "--unshare-user"]
        options += ["--uid", "1000", "--gid", "1000"]
        if self.network:
            options.append("--share-net")
        options += ["--hostname", "cubake", "--die-with-parent", "--cap-drop", "ALL"]
        options += ["--proc", "/proc", "--dev", "/dev", "--bind", self.mounts["tmp"].host, "/tmp"]
        options += ["--ro-bind", self.mounts["shell"].host, "/usr/bin"]
        options += ["--symlink", "usr/bin", "/bin"]
        if not self.host_libraries:
            glibc = next(self.system.glob("*-conda-linux-gnu/sysroot/lib64"))
            options += ["--ro-bind", glibc, "/lib64", "--symlink", "lib64", "/lib"]
            for name in SYSTEM_LIBRARIES:
                options += ["--ro-bind", self.system / "lib" / name, f"/usr/lib64/{name}"]
        for name in _ETC:
            options += ["--ro-bind", self.scratch / name, f"/etc/{name}"]
        for mount in self.mounts.values():
            options += [mount.option, mount.host, mount.inside]
        return [self.bubblewrap, *options, "--remount-ro", "/", "--chdir", cwd, "--", *command]


def network_secrets(settings: Mapping[str, str]) -> dict[str, str]:
    """Return the variables among `settings` that hold a proxy's login or a token."""
    return {
        name: value
        for name, value in settings.items()
        # A proxy's address may lack its scheme, and then it does not look like a URL.
        if redact(value) != value or ("proxy" in name.lower() and "@" in value)
    }
