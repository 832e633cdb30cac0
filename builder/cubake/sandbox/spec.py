"""Running commands at fixed paths, with no network and nothing of the host."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cubake import process
from cubake.log import JobLog

ROOT = Path("/cubake")

# Beside glibc, the libraries that a manylinux wheel may take from the system.
_SYSTEM_LIBRARIES = ("libstdc++.so.6", "libgcc_s.so.1", "libz.so.1")
_NETWORK_FILES = (
    "/etc/resolv.conf",
    "/etc/hosts",
    "/etc/ssl",
    "/etc/pki",
    "/usr/share/ca-certificates",
)


@dataclass(frozen=True)
class Isolation:
    """What every sandbox stands on."""

    bubblewrap: Path | None
    """None where user namespaces are forbidden: commands then run on the host's paths."""
    environment: Callable[[str], Path]
    """Gives `system` or `tools`. Only a sandbox asks, so a restored job checks neither."""

    @property
    def tools(self) -> Path:
        return self.environment("tools")

    @property
    def isolated(self) -> bool:
        return self.bubblewrap is not None

    def mount_point(self, name: str) -> Path | None:
        """Where a sandbox shows the mount called `name`; None if things stay where they are."""
        return ROOT / name if self.isolated else None


@dataclass(frozen=True)
class Mount:
    host: Path
    inside: Path
    option: str = "--ro-bind"


@dataclass
class Sandbox:
    isolation: Isolation
    scratch: Path
    """A folder of this sandbox's own on the host."""
    epoch: int
    mounts: dict[str, Mount] = field(default_factory=dict)
    env: dict[str, str] = field(default_factory=dict)
    path: list[Path] = field(default_factory=list)
    host_libraries: bool = False
    """This machine's glibc is mounted, in place of the old one."""
    network: bool = False

    def __post_init__(self) -> None:
        self._system = self.isolation.environment("system")
        self.path.append(self.mount("tools", self.isolation.tools) / "bin")
        self.env |= {
            "HOME": str(self.folder("home")),
            "TMPDIR": str(self.folder("tmp")),
            "USER": "builder",
            "LC_ALL": "C",
            "TZ": "UTC",
            "SOURCE_DATE_EPOCH": str(self.epoch),
            "PYTHONUTF8": "1",
            "PYTHONHASHSEED": "0",
            "PYTHONNOUSERSITE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        shell = self.scratch / "shell"
        shell.mkdir(exist_ok=True)
        for name, program in {"sh": "bash", "bash": "bash", "env": "env"}.items():
            (shell / name).unlink(missing_ok=True)
            (shell / name).symlink_to(self["tools"] / "bin" / program)
        self.path.append(self.mount("shell", shell))
        (self.scratch / "passwd").write_text("builder:x:1000:1000::/cubake/home:/bin/bash\n")
        (self.scratch / "group").write_text("builder:x:1000:\n")
        (self.scratch / "hosts").write_text("127.0.0.1 localhost cubake\n")

    def __getitem__(self, name: str) -> Path:
        """A mount's path as commands see it."""
        return self.mounts[name].inside

    def host(self, name: str) -> Path:
        return self.mounts[name].host

    def mount(self, name: str, host: Path, *, writable: bool = False) -> Path:
        inside = self.isolation.mount_point(name) or host
        self.mounts[name] = Mount(host, inside, "--bind" if writable else "--ro-bind")
        return inside

    def folder(self, name: str) -> Path:
        """Mount an empty folder to write in."""
        (self.scratch / name).mkdir(parents=True, exist_ok=True)
        return self.mount(name, self.scratch / name, writable=True)

    def twin(self, *own: str) -> "Sandbox":
        """One that looks the same, and can run beside this: the folders named are its own."""
        other = copy.copy(self)
        other.mounts = dict(self.mounts)
        for name in own:
            (self.scratch / "twin" / name).mkdir(parents=True)
            other.mount(name, self.scratch / "twin" / name, writable=True)
        return other

    def expose(self, host: Path, inside: Path | None = None, *, device: bool = False) -> None:
        """Show a part of the host, read-only, outside the usual layout."""
        inside = inside or host
        self.mounts[str(inside)] = Mount(host, inside, "--dev-bind" if device else "--ro-bind")

    def search_libraries(self, folder: Path) -> None:
        """Have the loader look there first."""
        folders = [str(folder), self.env.get("LD_LIBRARY_PATH")]
        self.env["LD_LIBRARY_PATH"] = ":".join(filter(None, folders))

    def allow_network(self, settings: Mapping[str, str]) -> None:
        """With this machine's names and certificates, and the proxies in `settings`."""
        self.network = True
        self.env |= settings
        named = (Path(value) for name, value in settings.items() if "proxy" not in name.lower())
        for path in (*map(Path, _NETWORK_FILES), *named):
            shown = any(path.is_relative_to(mount.inside) for mount in self.mounts.values())
            if path.is_absolute() and path.exists() and not shown:
                self.expose(path)

    def to_inside(self, host: Path) -> Path:
        holders = [m for m in self.mounts.values() if host.is_relative_to(m.host)]
        mount = max(holders, key=lambda m: len(m.host.parts))
        return mount.inside / host.relative_to(mount.host)

    def environment(self) -> dict[str, str]:
        return {"PATH": ":".join(map(str, self.path))} | self.env

    def run(
        self,
        command: process.Command,
        log: JobLog,
        *,
        cwd: Path | None = None,
        env: Mapping[str, str] | None = None,
        timeout: float | None = None,
        shown: process.Command | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> str:
        cwd = cwd or self["home"]
        return process.run(
            self.wrap(command, cwd),
            env=self.environment() | {"PWD": str(cwd)} | dict(env or {}),
            log=log,
            cwd=None if self.isolation.isolated else cwd,
            timeout=timeout,
            shown=shown or command,
            on_line=on_line,
        )

    def bash(self, script: str, log: JobLog, *, cwd: Path, timeout: float | None = None) -> str:
        command = ["bash", "-e", "-o", "pipefail", "-c", script]
        return self.run(command, log, cwd=cwd, timeout=timeout, shown=["bash", "-c", script])

    def wrap(self, command: process.Command, cwd: Path) -> process.Command:
        if self.isolation.bubblewrap is None:
            return command
        glibc = next(self._system.glob("*-conda-linux-gnu/sysroot/lib64"))
        options: list[str | Path] = [
            *("--unshare-all", "--unshare-user", "--uid", "1000", "--gid", "1000"),
            *["--share-net"] * self.network,
            *("--hostname", "cubake", "--die-with-parent", "--cap-drop", "ALL"),
            *("--proc", "/proc", "--dev", "/dev", "--bind", self.host("tmp"), "/tmp"),
            *("--ro-bind", self.host("shell"), "/usr/bin", "--symlink", "usr/bin", "/bin"),
        ]
        if not self.host_libraries:
            options += ["--ro-bind", glibc, "/lib64", "--symlink", "lib64", "/lib"]
            for name in _SYSTEM_LIBRARIES:
                options += ["--ro-bind", self._system / "lib" / name, f"/usr/lib64/{name}"]
        for name in ("passwd", "group", "hosts"):
            options += ["--ro-bind", self.scratch / name, f"/etc/{name}"]
        for mount in self.mounts.values():
            options += [mount.option, mount.host, mount.inside]
        return [
            self.isolation.bubblewrap,
            *options,
            "--remount-ro",
            "/",
            "--chdir",
            cwd,
            "--",
            *command,
        ]
