"""Runs one of nvcc's steps for a job that another machine is building."""

import json
import tempfile
from pathlib import Path

from cubake import files
from cubake.build.inputs import JobInputs
from cubake.build.sandboxes import isolation_for
from cubake.build.services import Services
from cubake.cache.history import CompileCost
from cubake.compile.compiler_shims import wrapper_programs
from cubake.compile.server import StepReply
from cubake.compile.shim_scripts import program
from cubake.log import JobLog
from cubake.sandbox.build_sandbox import BuildSandbox
from cubake.sandbox.environments import mount_toolchain

_WORK_FOLDERS = ("src", "build", "out", "prefix", "recipe")


def run_step(inputs: JobInputs, payload: bytes, services: Services, log: JobLog) -> StepReply:
    """Run the packed step at the job's own paths, in a sandbox that has only the toolchain."""
    cache = services.cache
    scratch = Path(tempfile.mkdtemp(dir=cache.subfolder("tmp"), prefix="step-"))
    try:
        sandbox = BuildSandbox.create(isolation_for(inputs, services, log), scratch, inputs.epoch)
        sandbox = mount_toolchain(sandbox, inputs.locks, cache, log)
        for name in (*_WORK_FOLDERS, "kit"):
            sandbox = sandbox.with_folder(name)
        sandbox = sandbox.with_mount("kit/wrapper", wrapper_programs(sandbox, cache, log))
        (sandbox.host.tmp / "step.request").write_bytes(payload)
        paths = [str(sandbox.tmp / name) for name in ("step.request", "step.reply")]
        printed = sandbox.run([*program(sandbox, "steps.execute"), *paths], log, shown=["step"])
        measured = json.loads(printed)
        cost = CompileCost(memory=measured["memory"], seconds=measured["seconds"])
        reply = (sandbox.host.tmp / "step.reply").read_bytes()
        return StepReply(reply, None if measured["status"] else cost)
    finally:
        files.remove(scratch)
