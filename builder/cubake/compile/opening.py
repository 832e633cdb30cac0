"""What CMake concludes about the compilers in `project()`, shared by projects that open alike.

Whatever comes before `project()` can change the conclusions. So only an opening with nothing but
policies there counts, and it is configured alone. The project itself starts from the result,
whether that was remembered or not.
"""

import json
import os
import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from cubake import files
from cubake.compile.session import Session
from cubake.errors import CubakeError
from cubake.log import JobLog, Reporter
from cubake.records.manifest import is_inside

_GAP = r"(?:\s|#(?!\[)[^\n]*\n)*+"
_POLICY = r"(?:cmake_minimum_required|cmake_policy)[ \t]*\([\w\s.]*\)"
_WORD = r'[\w.+-]++|"[^"$\\@;]*"'
_OPENING = rf"((?:{_GAP}{_POLICY})+){_GAP}project[ \t]*\(((?:\s|{_WORD})*)\)"
_TAKES_VALUE = ("VERSION", "COMPAT_VERSION", "SPDX_LICENSE", "DESCRIPTION", "HOMEPAGE_URL")
# Any other of CMake's own variables may name a file of the project's.
_HARMLESS = r"(?!CMAKE_).*|CMAKE_(BUILD_TYPE|\w+_STANDARD(_REQUIRED)?|VERBOSE_MAKEFILE)"
_NEVER_READ = ("CMAKE_BUILD_PARALLEL_LEVEL", "MAX_JOBS", "SETUPTOOLS_SCM_PRETEND_VERSION")
_NAME = "cubake_opening"
# Not as a CMakeCache.txt, by which some projects tell their first configure from later ones.
_VARIABLES = "CMakeFiles/opening/CMakeVariables.cmake"
_WRITE_VARIABLES = f"""
get_cmake_property(names CACHE_VARIABLES)
list(FILTER names EXCLUDE REGEX "^(CMAKE_HOME_DIRECTORY|CMAKE_PROJECT_.*|{_NAME}_.*)$")
set(text "set(CMAKE_PLATFORM_INFO_INITIALIZED 1 CACHE INTERNAL [[]])\\n")
foreach(name ${{names}})
  get_property(type CACHE ${{name}} PROPERTY TYPE)
  get_property(value CACHE ${{name}} PROPERTY VALUE)
  if(NOT type STREQUAL UNINITIALIZED)
    string(APPEND text "set(${{name}} [====[${{value}}]====] CACHE ${{type}} [[]])\\n")
  endif()
endforeach()
file(WRITE "${{CMAKE_BINARY_DIR}}/{_VARIABLES}" "${{text}}")
"""


def plain_opening(lists: str) -> str | None:
    """A CMakeLists.txt that enables the same languages under the same policies, and ends."""
    if not (found := re.match(_OPENING, lists, re.I | re.A)):
        return None
    words, languages = iter(re.findall(_WORD, found[2])[1:]), []
    for word in words:
        if word.strip('"') in _TAKES_VALUE:
            next(words, None)
        else:
            languages.append(word)
    policies = re.findall(_POLICY, re.sub("#.*", "", found[1]), re.I)
    return "\n".join([*policies, f"project({' '.join([_NAME, *languages])})\n"])


def conclude(session: Session, configure: list[str]) -> list[str]:
    """Where they are sure to hold, put them in the build folder, and give the options for them."""
    sandbox = session.sandbox
    lists = (sandbox.host("src") / "CMakeLists.txt").read_text("utf-8-sig", "replace")
    if not (_is_undisturbed(session) and (opening := plain_opening(lists))):
        return []
    opening += _WRITE_VARIABLES
    variables = {k: v for k, v in sandbox.environment().items() if k not in _NEVER_READ}
    key = files.digest(session.kit.compilers, opening, configure, variables, os.uname().release)
    entry = session.memory and session.memory / f"opening-{key[:32]}.json"
    if found := entry and _load(entry):
        session.log.write("CMake's conclusions about the compilers are reused")
    elif (found := _ask(session, opening, configure)) and entry:
        files.write_text(entry, json.dumps({"files": found, "digest": files.digest(found)}))
    for name, text in (found or {}).items():
        files.write_text(sandbox.host("build") / name, text)
    return ["-C", str(sandbox["build"] / _VARIABLES)] if found else []


def _is_undisturbed(session: Session) -> bool:
    """Whether nothing of the recipe's or of this machine's, beyond the key, can reach a probe."""
    job, build = session.job, session.job.settings.build
    harmless = all(
        re.fullmatch(_HARMLESS, name) and "/" not in job.fill(value)
        for name, value in build.cmake_define.items()
    )
    plain = harmless and not (build.before or build.env or job.cell.is_cross)
    return plain and session.sandbox.isolation.isolated


def _ask(session: Session, opening: str, configure: list[str]) -> dict[str, str] | None:
    """None if it fails: the project's own configure will then say why."""
    build, found = session.sandbox.host("build"), None
    with ThreadPoolExecutor() as pool:
        # CMake takes the languages in turn. A twin has the slow one's answers ready sooner.
        alone = re.sub(r"(?m)^project\(.* (CUDA|HIP)\b.*", rf"project({_NAME} \1)", opening)
        if session.memory and alone != opening and re.search(r"(?m)^project.* C(XX)?\b", opening):
            sandbox, unseen = session.sandbox.twin("build", "tmp"), JobLog("", Reporter())
            pool.submit(_configure, replace(session, sandbox=sandbox, log=unseen), alone, configure)
        if _configure(session, opening, configure):
            concluded = build.glob("CMakeFiles/*/CMake*.cmake")
            found = {str(file.relative_to(build)): file.read_text() for file in concluded}
    for path in build.iterdir():
        files.remove(path)
    return found


def _configure(session: Session, opening: str, configure: list[str]) -> bool:
    files.write_text(session.sandbox.host("tmp") / "opening/CMakeLists.txt", opening)
    try:
        session.run("probing", [*configure, "-S", session.sandbox["tmp"] / "opening"])
    except CubakeError:
        return False
    return True


def _load(entry: Path) -> Mapping[str, str] | None:
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads(entry.read_bytes())
        found: dict[str, str] = stored["files"]
        if all(map(is_inside, found)) and files.digest(found) == stored["digest"]:
            entry.touch()
            return found
    return None
