"""The entry point for a compile that may be split. Any other goes on to `slot.py` as it is."""

import glob
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

from .. import arguments, cachekey, slot
from ..cachekey import Config
from . import dryrun, nvcc, python_free
from .dryrun import Unrecognised
from .host_flags import makes_only_an_object
from .runner import StepRunner
from .step import Step, StepFailed, read_file, write_file

# With these, nvcc keeps files or prints reports of its own.
_NVCC_REPORTS = {
    *("-keep", "--keep", "-keep-dir", "--keep-dir", "-save-temps", "--save-temps"),
    *("-v", "--verbose", "-time", "--time", "-res-usage", "--resource-usage"),
}
_INTERMEDIATE = re.compile(
    r"(\.(compute_|sm_|cpp[14]|host)\w*)*\.(ii(\.\w+)?|cudafe1\.\w+|(cudafe1\.)?stub\.c"
    r"|module_id|ptx(\.ir)?|ltoir|cubin|fatbin(\.c)?)"
)
_EXHAUSTED = re.compile(rb"(?i)killed signal|out of memory|memory exhausted|no space left")
_DEPENDENCY_OPTIONS = ("-MF", "-MT", "-MQ")


def main() -> None:
    shims, *command = sys.argv[1:]
    with open(f"{shims}/wrapper.json") as file:
        config = json.load(file)
    target = arguments.output(command) or ""
    try:
        split = _compile_cuda if os.path.basename(command[0]) == "nvcc" else _compile_cxx
        runner, output = split(config, command, target)
    except Unrecognised:
        runner = None
    except StepFailed as failure:
        slot.note_miss()
        sys.stderr.buffer.write(failure.result.output)
        sys.exit(failure.result.status)
    finally:
        for path in _intermediates(target):
            os.unlink(path)
    if runner is None:
        slot.run(config["socket"], command)
    else:
        slot.note_miss()
        sys.stderr.buffer.write(output)
        slot.print_cost(runner.spent, runner.avoided, compiled=runner.has_compiled)


def _compile_cuda(config: Config, command: list[str], target: str) -> tuple[StepRunner, bytes]:
    args = command[1:]
    if not _NVCC_REPORTS.isdisjoint(word.partition("=")[0] for word in arguments.flags(args)):
        raise Unrecognised("nvcc is asked for a report")
    listed = subprocess.run([*command, "--dryrun"], capture_output=True)
    if listed.returncode:
        raise Unrecognised("nvcc refuses the command")
    plan = dryrun.parse(os.fsdecode(listed.stderr), target)
    runner = StepRunner(config, plan.variables)
    output = os.fsencode(plan.warnings) + nvcc.preprocess(plan, args, runner)
    texts = [step.outputs[0] for step in plan.steps if step.tool == "preprocess"]

    def compile_all() -> bytes:
        return nvcc.compile_preprocessed(plan, runner)

    printed = _without_python(texts, command, runner, compile_all)
    return runner, output + (compile_all() if printed is None else printed)


def _compile_cxx(config: Config, command: list[str], target: str) -> tuple[StepRunner, bytes]:
    """Only a file that can do without Python gains from being split."""
    (source,) = arguments.sources(command[1:])
    flags = [word for word in command[1:] if word != source]
    if not makes_only_an_object(flags) or python_free.defines_a_module(source):
        raise Unrecognised("it is compiled for each Python")
    runner, text = StepRunner(config, {}), f"{target}.ii"
    preprocessor = [{"-c": "-E", target: text}.get(word, word) for word in command]
    if "-MD" in flags and not {"-MT", "-MQ"} & set(flags):
        preprocessor += ["-MQ", target]
    if "-MD" in flags and "-MF" not in flags:
        preprocessor += ["-MF", os.path.splitext(target)[0] + ".d"]
    flags = arguments.extract_option(flags, _DEPENDENCY_OPTIONS)[1]
    flags = [word for word in flags if word not in ("-MD", "-MP")]
    step = Step("host", [command[0], *flags, "-x", "c++-cpp-output", text], [text], [target])
    with suppress(StepFailed):  # the compiler will say it again
        output = runner.run(Step("preprocess", preprocessor, [], [text])).output
        printed = _without_python(
            [text], command, runner, lambda: runner.compile_host_code(step, text).output
        )
        if printed is not None:
            return runner, output + printed
    raise Unrecognised("it has no use for Python's headers removed")


def _without_python(
    texts: list[str], command: list[str], runner: StepRunner, compile_all: Callable[[], bytes]
) -> bytes | None:
    """Compile the preprocessed `texts` without Python's headers, or leave them and return None."""
    folders, store = runner.config["python_headers"], runner.store
    reduced = []
    for path in texts:
        if not (text := folders and python_free.without_python(read_file(path), **folders)):
            return None
        write_file(f"{path}.reduced", text)
        reduced.append(cachekey.file_hash(f"{path}.reduced"))
    failure_key = cachekey.hashed(runner.config["step_key"], "needs Python", command, reduced)
    if store.get(failure_key):
        return None
    for path in texts:
        os.rename(path, f"{path}.whole")
        os.rename(f"{path}.reduced", path)
    try:
        return compile_all()
    except StepFailed as failure:
        if failure.result.status > 128 or _EXHAUSTED.search(failure.result.output):
            raise  # a lack of memory or disk space must not decide which text is compiled
    store.put(failure_key, True)
    for path in texts:
        os.rename(f"{path}.whole", path)
    return None


def _intermediates(target: str) -> list[str]:
    found = glob.glob(f"{glob.escape(target)}.*")
    return [path for path in found if _INTERMEDIATE.fullmatch(path.removeprefix(target))]
