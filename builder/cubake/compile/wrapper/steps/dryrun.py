"""Turns the output of `nvcc --dryrun` into steps, or refuses it if any part is not understood."""

import os
import re
import shlex
from dataclasses import dataclass, replace

from .host_flags import makes_only_an_object
from .step import NotSplit, Step

# With each of these a tool reads the source, writes another file, or starts threads.
_UNSAFE = re.compile(
    r"--?(g|debug_mode|device-debug|show-src|keep|jobserver|optf|options-file|output-file"
    r"|.*(time-trace|split-compile|profile|profinfo|covinfo|controls).*)(=.*)?"
)
_QUOTED = re.compile(r"""'[^']*'|"(?:\\[\\"]|[^"\\$`]|\\[^$`])*"|\\.""")
_SHELL_SYNTAX = re.compile(r"""[$`'"*?\[;&|<>(){}~#]""")
_SOURCE_NAMES = ("--orig_src_file_name", "--orig_src_path_name")
_FILE_OPTIONS = (
    *("-o", "-olto", "--module_id_file_name", "--gen_c_file_name", "--stub_file_name"),
    *("--gen_device_file_name", "--include_file_name"),
)


@dataclass(frozen=True)
class NvccPlan:
    """The steps of one `nvcc -c`, each after those whose outputs it reads."""

    steps: list[Step]
    variables: dict[str, str]
    stub: tuple[str, str]
    """The launch stubs that one architecture's cicc writes, and where the host code finds them."""
    warnings: str
    """What nvcc itself had to say about the command."""


def parse(dryrun: str, target: str) -> NvccPlan:
    """Read the steps that make the object `target`, under `--objdir-as-tempdir`."""
    steps, variables, warnings = [], {}, ""
    for line in dryrun.splitlines():
        text = line.removeprefix("#$ ")
        if text == line:
            warnings += f"{line}\n"
        elif assignment := re.fullmatch(r"(\w+)=(.*)", text):
            variables[assignment[1]] = assignment[2]
        elif not text.startswith(("rm ", "-- Filter Dependencies --")):
            steps.append(_step(_words(text, variables), f"{target}."))
    tools = [step.tool for step in steps]
    if any(tools.count(tool) != 1 for tool in ("cudafe++", "fatbinary", "host")):
        raise NotSplit("it does not make one object from one CUDA source")
    steps, stub = _with_stable_names(steps, target)
    made: set[str] = set()
    for step in steps:
        if not made.issuperset(step.inputs) or not made.isdisjoint(step.outputs):
            raise NotSplit(f"{step.tool} uses a file out of order")
        made.update(step.outputs)
    if steps[-1].outputs != [target]:
        raise NotSplit("its last step does not make the object")
    return NvccPlan(steps, variables, stub, warnings)


def _words(line: str, variables: dict[str, str]) -> list[str]:
    """Split a line as the shell would, which must have nothing to expand in it."""
    for spelling in ('"$CICC_PATH/cicc" ', "$CICC_PATH/cicc "):
        if line.startswith(spelling) and "CICC_PATH" in variables:
            line = f"{shlex.quote(variables['CICC_PATH'])}/cicc {line.removeprefix(spelling)}"
    if _SHELL_SYNTAX.search(_QUOTED.sub("", line)):
        raise NotSplit("a step needs the shell")
    return shlex.split(line)


def _step(words: list[str], prefix: str) -> Step:
    tool = os.path.basename(words[0])
    if tool in ("cudafe++", "cicc", "ptxas"):
        return _device_step(tool, words, prefix)
    if tool == "fatbinary":
        images = [word.partition(",file=")[2] for word in words if word.startswith("--image")]
        return Step(tool, words, images, [f"{prefix}fatbin.c"])
    if len(words) < 5 or words[-2] != "-o" or not re.search(r"(gcc|cc|g\+\+|c\+\+)$", tool):
        raise NotSplit(f"{tool} is not one of the known steps")
    if not makes_only_an_object(words[1:-3]):
        raise NotSplit("the host compiler has a flag that may read or write other files")
    if "-E" in words:
        arch = re.search(r"compute_(\w+)\.cpp1\.ii$|cpp1\.ii$", words[-1])
        return Step("preprocess", words, [], [words[-1]], (arch[1] or "gpu") if arch else "")
    return Step("host", words, [words[-3], f"{prefix}fatbin.c"], [words[-1]])


def _device_step(tool: str, words: list[str], prefix: str) -> Step:
    files: dict[str, str] = {}
    sources = []
    rest = iter(words[1:])
    for word in rest:
        if word in _FILE_OPTIONS and word not in files:
            files[word] = next(rest, "")
        elif word in _SOURCE_NAMES:
            next(rest, "")
        elif word.startswith(prefix):
            sources.append(word)
        elif word.partition("=")[0] not in _SOURCE_NAMES and not _is_plain_flag(word):
            raise NotSplit(f"{tool} has the option {word}")
    if len(sources) != 1:
        raise NotSplit(f"{tool} names {len(sources)} files that are not understood")
    wanted = ["--gen_c_file_name"] if tool == "cudafe++" else ["-o", "-olto", "--stub_file_name"]
    outputs = [files[option] for option in wanted if option in files]
    if module_id := files.get("--module_id_file_name"):
        (outputs if "--gen_module_id_file" in words else sources).append(module_id)
    arch = re.search(r" -arch[ =](?:compute|sm)_(\w+)", " ".join(words))
    if not all(path.startswith(prefix) for path in outputs) or not (arch or tool == "cudafe++"):
        raise NotSplit(f"{tool} has no architecture, or writes elsewhere")
    return Step(tool, words, sources, outputs, arch[1] if arch else "")


def _is_plain_flag(word: str) -> bool:
    """Tell whether the word says all that it means to the tool, as a file's name does not."""
    if "/" in word or word in _FILE_OPTIONS or _UNSAFE.fullmatch(word):
        return False
    return not any(map(os.path.isfile, re.split("[=,@]", word)))


def _with_stable_names(steps: list[Step], target: str) -> tuple[list[Step], tuple[str, str]]:
    """Rename the intermediate files, since nvcc's names depend on the other architectures.

    Generated code holds these names, so they are in the cache's keys. `k.o.ptx` becomes
    `k.o.compute_80.ptx`, as nvcc would call it beside another architecture. The host code includes
    `k.o.host.stub.c`, a copy of whichever architecture's stubs nvcc chose.
    """
    prefix, names = f"{target}.", {}
    for step in steps:
        if step.tool == "cicc":
            for word in step.command:
                if word.startswith(prefix) and not word.endswith(("module_id", "fatbin.c")):
                    suffix = re.sub(r"^compute_\w+\.", "", word.removeprefix(prefix))
                    names[word] = f"{prefix}compute_{step.arch}.{suffix}"
    (cudafe,) = (step for step in steps if step.tool == "cudafe++")
    chosen = cudafe.value("--stub_file_name") if "--stub_file_name" in cudafe.command else ""
    if not (original := names.get(os.path.join(os.path.dirname(target), chosen))):
        raise NotSplit("no architecture makes the stubs")
    copy = f"{prefix}host.stub.c"
    names[cudafe.outputs[0]] = f"{prefix}cudafe1.cpp"
    result = []
    for step in steps:
        if step is cudafe:
            result.append(_renamed(step, names | {chosen: os.path.basename(copy)}))
        elif step.tool == "host":
            result.append(_renamed(replace(step, inputs=[*step.inputs, original]), names))
        else:
            result.append(_renamed(step, names))
    return result, (original, copy)


def _renamed(step: Step, names: dict[str, str]) -> Step:
    def rename(words: list[str]) -> list[str]:
        parts = (word.rpartition(",file=") for word in words)
        return [start + middle + names.get(end, end) for start, middle, end in parts]

    files = {"inputs": rename(step.inputs), "outputs": rename(step.outputs)}
    return Step(step.tool, rename(step.command), arch=step.arch, **files)
