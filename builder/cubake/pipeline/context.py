"""What all the jobs of one run share."""

import threading
from dataclasses import dataclass
from pathlib import Path

from cubake import host
from cubake.compile.turns import Budget
from cubake.envs.lockfile import Mode
from cubake.envs.locks import Locks
from cubake.journal import Journal, Watcher
from cubake.sandbox.box import Ground
from cubake.sandbox.ground import lay_ground
from cubake.spec.workspace import Workspace
from cubake.store.cache import open_cache


@dataclass(frozen=True)
class Options:
    output: Path = Path("dist")
    cores: int | None = None
    locks: Mode = Mode.COMPLETE
    offline: bool = False
    reuse: bool = True
    check: bool = True
    isolate: bool = True
    fail_fast: bool = False


class Context:
    def __init__(self, workspace: Workspace, options: Options, watcher: Watcher) -> None:
        host.require_linux()
        self.options = options
        self.watcher = watcher
        self.epoch = host.epoch()
        self.cache = open_cache(offline=options.offline)
        self.locks = Locks(workspace, self.cache, options.locks)
        self.budget = Budget(options.cores or host.cores(), host.memory() * 9 // 10)
        self._ground: Ground | None = None
        self._mutex = threading.Lock()

    def ground(self, journal: Journal) -> Ground:
        with self._mutex:
            if self._ground is None:
                base = self.locks.base(journal)
                self._ground = lay_ground(base, self.cache, journal, isolate=self.options.isolate)
            return self._ground
