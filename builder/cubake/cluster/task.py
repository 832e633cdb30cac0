"""One job on a worker, built from what the client sent."""

import copy
import queue
import threading
import traceback
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

from cubake import files
from cubake.build.context import Context
from cubake.build.inputs import Inputs
from cubake.build.local_worker import Making
from cubake.build.work_folder import work_folder
from cubake.cache.history import CompileHistory
from cubake.cache.prune import discard_damaged
from cubake.cluster.messages import CHUNK, Ending, News, Order
from cubake.dist.write import image_parts
from cubake.envs.job_locks import JobLocks
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.plan.secrets import secrets_of
from cubake.records.manifest import Artifact
from cubake.redaction import redact


@dataclass(frozen=True)
class _SentInputs(Inputs):
    def having_learned(self, context: Context, log: JobLog, **requirements: list[str]) -> Self:
        assert isinstance(context.reporter, Task)
        pins, context.provenance[self.job.id] = context.reporter.have_locked(requirements)
        return replace(self, pins=pins)


class Task(Reporter):
    def __init__(
        self, order: Order, folders: Mapping[str, Path], shared: Context, log_file: Path
    ) -> None:
        self.made: dict[str, Path] = {}
        self.answers: queue.SimpleQueue[tuple[JobLocks, str] | None] = queue.SimpleQueue()
        self._order, self._folders, self._log_file, self._told = order, folders, log_file, 0
        self._events: deque[tuple[str, str]] = deque()
        self._detail = ""
        self._learned: deque[dict[str, list[str]]] = deque()
        self._ending: Ending | None = None
        self._released = threading.Event()
        self._log = JobLog(order.inputs.job.id, self, log_file)
        self._log.hide(secrets_of(order.inputs.job))
        # The copy keeps the budget and the places, which all of this worker's jobs share.
        self._context = context = copy.copy(shared)
        context.reporter, context.epoch = self, order.epoch
        context.locks = shared.locks.given({order.inputs.job.id: order.inputs.pins})
        context.results, context.received = order.needs, {id: folders[id] for id in order.needs}
        context.provenance = {order.inputs.job.id: order.provenance}
        threading.Thread(target=self._run, daemon=True).start()

    def stage(self, subject: str, name: str) -> None:
        self._events.append(("stage", name))

    def detail(self, subject: str, text: str) -> None:
        self._detail = text[:200]

    def warn(self, text: str) -> None:
        self._events.append(("warn", text))

    def have_locked(self, requirements: dict[str, list[str]]) -> tuple[JobLocks, str]:
        self._learned.append(requirements)
        if (answer := self.answers.get()) is None:
            raise CubakeError("the client could not lock what the project asks for")
        return answer

    def news(self) -> News:
        ending = self._ending  # read first: once there is one, the log is complete
        with self._log_file.open("rb") as stream:
            stream.seek(self._told)
            log_file = stream.read(CHUNK)
        self._told += len(log_file)
        events = [self._events.popleft() for _ in range(len(self._events))]
        detail, self._detail = self._detail, ""
        return News(
            log_file,
            [*events, ("detail", detail)],
            self._learned.popleft() if self._learned else None,
            ending if len(log_file) < CHUNK else None,
        )

    def release(self) -> None:
        self.answers.put(None)
        self._released.set()

    def _run(self) -> None:
        job, cache = self._order.inputs.job, self._context.cache
        work, costs = work_folder(job, cache), CompileHistory.file_of(job, cache)
        making = Making(self._order.inputs, self._context, self._log)
        made: dict[Artifact, Path] = {}
        failure = None
        with cache.exclusive(work):
            try:
                files.remove(work)
                if self._order.costs and not costs.exists():
                    files.write_text(costs, self._order.costs)
                self._require_sandbox()
                making.inputs = self._inputs(work)
                made = making.run()
                by_path = {artifact.path: file for artifact, file in made.items()}
                self.made = by_path | image_parts(by_path)
            except CubakeError as error:
                failure = error
            except OSError as error:
                failure = CubakeError(f"{error.filename or 'a file'}: {error.strerror or error}")
            except Exception as error:
                trace = traceback.format_exc()
                failure = CubakeError(f"a fault in cubake: {error!r}", f"please report it\n{trace}")
            if failure and (wrong := discard_damaged(cache)):
                failure.hint = f"the worker's {wrong[0]} is damaged; run the same command again"
            self._ending = Ending(
                artifacts=tuple(made),
                compiles=making.compiles,
                findings=making.findings,
                error=redact(self._log.mask(str(failure or ""))),
                exit_code=failure.exit_code if failure else 0,
                log_sha256=files.sha256(self._log_file),
                costs=costs.read_text() if costs.exists() else "",
            )
            self._released.wait()
            if not failure:
                files.remove(work)

    def _require_sandbox(self) -> None:
        if self._order.options.isolate and not self._context.isolation(self._log).isolated:
            hint = "allow user namespaces there, or build with --no-sandbox"
            raise CubakeError("the worker cannot make a sandbox, so its bytes could differ", hint)

    def _inputs(self, work: Path) -> Inputs:
        """The client's, with this machine's folders."""
        sent, folders = self._order.inputs, self._folders
        values = {field.name: getattr(sent, field.name) for field in fields(sent)}
        for role in {"source", "recipe_files", "image_context"} & folders.keys():
            values[role] = replace(values[role], folder=folders[role])
        if sent.repository:
            here = replace(sent.repository.git_folders, folder=folders["git"])
            values["repository"] = replace(sent.repository, git_folders=here)
        if sent.base and "base" in folders:
            kind = sent.base.source.partition(":")[0]
            path = folders["base"] / ("" if kind == "oci" else sent.base.name)
            values["base"] = replace(sent.base, source=f"{kind}:{path}")
        name = Path(sent.job.settings.image.containerfile or "")
        folder = work.joinpath("recipe", *["in"] * name.parts.count(".."))
        if "containerfile" in folders:
            folder.mkdir(parents=True)
            files.copy(next(folders["containerfile"].iterdir()), folder / name)
        values["job"] = replace(sent.job, recipe=replace(sent.job.recipe, folder=folder))
        return _SentInputs(**values)
