"""The client's side of one job: sending its inputs, following it, and fetching what it made."""

import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cubake import files
from cubake.build.local_worker import Making
from cubake.build.provenance import provenance_of
from cubake.build.work_folder import work_folder
from cubake.cache.history import CompileHistory
from cubake.cluster import transfer
from cubake.cluster.machines import Worker, WorkerLost, Workers
from cubake.cluster.messages import CHUNK, Ending, News, Order
from cubake.dist.write import DistFolder, image_parts
from cubake.errors import CubakeError, InputError
from cubake.plan import images
from cubake.records.manifest import Artifact
from cubake.sources import local
from cubake.spec.model import parse_size

_ATTEMPTS = 3
"""A job that kills its worker must not go on to kill them all."""

_NAME = r"\w[\w.+!-]*"
_RESULT = re.compile(
    rf"wheelhouse/{_NAME}\.(whl|tar\.gz)|conda/[\w-]+/{_NAME}\.(conda|tar\.bz2)"
    rf"|{images.BLOBS}/[0-9a-f]{{64}}"
)


@dataclass
class RemoteMaking(Making):
    workers: Workers = field(kw_only=True)

    def run(self) -> dict[Artifact, Path]:
        job = self.inputs.job
        for _ in range(_ATTEMPTS):
            measured = CompileHistory(self._costs).expect("", 0).memory
            memory = measured or parse_size(job.settings.build.memory) * images.compiles(job)
            self.log.stage("waiting")
            try:
                with self.workers.place(job, memory) as worker:
                    self.worker, self.began = worker.name, time.monotonic()
                    return self._run_on(worker)
            except WorkerLost:
                self.log.warn(f"worker {self.worker} was lost while it ran {job.id}")
        hint = "see Dask's logs, and whether the job runs its workers out of memory"
        raise CubakeError(f"{_ATTEMPTS} workers were lost while they ran it", hint)

    @property
    def _costs(self) -> Path:
        return CompileHistory.file_of(self.inputs.job, self.context.cache)

    def _run_on(self, worker: Worker) -> dict[Artifact, Path]:
        self.log.stage(f"sending to {worker.name}")
        worker.ask("start", self._order(worker))
        try:
            ending = self._follow(worker)
            self.compiles, self.findings = ending.compiles, ending.findings
            if ending.costs:
                files.write_text(self._costs, ending.costs)
            if ending.exit_code:
                kind = InputError if ending.exit_code == InputError.exit_code else CubakeError
                raise kind(ending.error)
            self.log.stage("fetching")
            made = {a: self._fetch(worker, a.path, a.sha256) for a in ending.artifacts}
            for path, blob in image_parts({a.path: file for a, file in made.items()}).items():
                self._fetch(worker, path, blob.name)
            return made
        finally:
            worker.tell("release", self.inputs.job.id)

    def _order(self, worker: Worker) -> Order:
        inputs, context, job = self.inputs, self.context, self.inputs.job
        sent = {
            role: self._send(worker, snapshot.folder)
            for role in ("source", "recipe_files", "image_context")
            if (snapshot := getattr(inputs, role))
        }
        if inputs.repository:
            sent["git"] = self._send(worker, inputs.repository.git_folders.folder)
        if inputs.image_context:
            containerfile = job.recipe.folder / (job.settings.image.containerfile or "")
            sent["containerfile"] = self._send(worker, containerfile.resolve())
        if inputs.base and not inputs.base.source.startswith("docker://"):
            sent["base"] = self._send(worker, Path(inputs.base.source.partition(":")[2]))
        for dependency in job.all_dependencies:
            folder = context.folder_of(dependency)
            made = {a.path: folder / a.path for a in context.results[dependency.id].artifacts}
            sent[dependency.id] = self._send(worker, folder, sorted(made | image_parts(made)))
        return Order(
            inputs=inputs,
            options=replace(context.options, cores=worker.cores, memory=worker.memory),
            epoch=context.epoch,
            provenance=self._provenance(),
            trees=sent,
            needs={
                dependency.id: context.results[dependency.id] for dependency in job.all_dependencies
            },
            costs=self._costs.read_text() if self._costs.exists() else "",
        )

    def _provenance(self) -> str:
        """Written here, since it reads the patches and the recipe's folder."""
        compiles = images.compiles(self.inputs.job)
        return provenance_of(self.inputs, self.context.epoch) if compiles else ""

    def _send(self, worker: Worker, path: Path, only: Sequence[str] = ()) -> str:
        """A file or a folder, unless the worker has it. Gives its key."""
        root = path.parent if path.is_file() else path

        def describe() -> tuple[Sequence[str], str]:
            names = [path.name] if path.is_file() else only or local.list_all(root, ())
            return names, local.content_digest(root, names)

        def send() -> None:
            if not worker.ask("has", key):
                for batch in transfer.batches(root, names):
                    worker.ask("add", key, batch)
                worker.ask("has", key)

        names, key = self.context.once(("tree", path), describe)
        self.context.once((worker, key), send)
        return key

    def _follow(self, worker: Worker) -> Ending:
        job, context, seen = self.inputs.job, self.context, hashlib.sha256()
        while True:
            news: News = worker.ask("news", job.id)
            seen.update(news.log)
            with (context.options.output / DistFolder.log_name(job)).open("ab") as log:
                log.write(news.log)
            for kind, text in news.events:
                if kind == "warn":
                    context.reporter.warn(text)
                else:
                    (context.reporter.stage if kind == "stage" else context.reporter.detail)(
                        job.id, text
                    )
            if news.learned:
                self.inputs = self.inputs.having_learned(context, self.log, **news.learned)
                worker.ask("locked", job.id, self.inputs.pins, self._provenance())
            if news.ending:
                _require_hash("the log", seen.hexdigest(), news.ending.log_sha256)
                return news.ending
            if len(news.log) < CHUNK:
                time.sleep(min(0.05 + (time.monotonic() - self.began) / 100, 1))

    def _fetch(self, worker: Worker, path: str, sha256: str) -> Path:
        job = self.inputs.job
        if not _RESULT.fullmatch(path):
            raise CubakeError(f"worker {worker.name} offers {path!r}, which is no artifact's path")
        file = work_folder(job, self.context.cache) / "fetched" / path
        with files.atomic(file) as partial:
            with partial.open("wb") as stream:
                while stream.write(worker.ask("read", job.id, path, stream.tell())) == CHUNK:
                    self.log.detail(f"{file.name}: {stream.tell() // 2**20} MB")
            _require_hash(path, files.sha256(partial), sha256)
        return file


def _require_hash(what: str, found: str, wanted: str) -> None:
    if found != wanted:
        raise CubakeError(f"{what} changed on its way from the worker", "run the command again")
