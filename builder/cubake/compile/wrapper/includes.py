"""Lists the files that a compile could include or test for, since the cache key must name them.

ccache checks only the files that were included last time. It would miss a new one that comes
earlier on the include path, or that `__has_include` asks for. The list therefore holds:

- every header on the include path, which is what the headers of installed packages ask for;
- every other file that a preprocessor directive of the project names, whatever its conditions;
- if macros compute an included name, every file of the project whose suffix a directive spells.

Objects, documents and other files that nothing names stay out, so they cause no recompile.
"""

import os
import re
from collections.abc import Iterable, Iterator

from . import arguments

_HEADERS = (
    *(".h", ".hh", ".hpp", ".hxx", ".h++", ".cuh"),
    *(".inc", ".inl", ".ipp", ".tcc", ".tpp", ".def"),
)
# A build fills these while it compiles, and names some after its Python. `..` matches too.
_UNLISTED_FOLDERS = (".", "CMakeFiles", "__pycache__", "lib.linux-", "bdist.linux-")
_BUILD_PRODUCT = re.compile(r"\.(o|obj|a|so[\d.]*|d|pyc|rsp|tmp\w*|cubin|fatbin)$|^\.ninja")
_NOT_SOURCES = re.compile(r"^/(proc|sys|dev)/|/\.git/")

_COMMENT = r"/\*(?s:.*?)\*/"
_DIRECTIVE = re.compile(
    rf"#(?:[ \t]|{_COMMENT})*+(include_next|include|import|embed|define|if|elif)\b"
    rf'((?:[^\n/"]++|"[^"\n]*"|//.*|{_COMMENT}|[/"])*+)'
)
_QUOTED_NAME = re.compile(r'"([^"\n]{1,255})"|<([^<>\n]{1,255})>')
# `STRINGIFY(table.txt)` names a file with no quotes.
_BARE_NAME = re.compile(r"(?<![\w./-])(?=[\w./-]*\.[A-Za-z])[\w./-]{1,255}")
_TESTED_MACRO = re.compile(r"__has_(?:include|include_next|embed)\s*\(\s*(\w+\s*\(?)")
_MACRO = re.compile(r"\s*(\w+\s*\(?)")


def reachable_files(
    source: str,
    args: list[str],
    *,
    locked: Iterable[str],
    installed: Iterable[str],
    project: Iterable[str],
) -> list[str]:
    """Return the paths that exist now, sorted. Each folder that is given ends in a slash.

    The key already stands for the `locked` folders. The `installed` ones are listed but not read.
    `project` holds the source and build folders, for names that macros compute.
    """
    args = arguments.with_host_options(args)
    folders = [os.path.dirname(source), *arguments.include_folders(args)]
    for variable in ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"):
        if value := os.environ.get(variable):
            folders += value.split(":")
    search = _Search(tuple(locked), tuple(installed))
    for folder in sorted(set(map(_absolute, folders))):
        search.add_folder(folder)
    search.add_file(_absolute(source))
    for definition in arguments.extract_option(args, ("-D", "--define-macro"))[0]:
        search.read_directive("define", definition.replace("=", " ", 1), os.getcwd())
    for name in arguments.forced_includes(args):
        search.look_for(name, os.getcwd())
    search.read_files()
    while search.computes_names() and search.add_files_by_suffix(project):
        search.read_files()
    return sorted(search.found)


class _Search:
    """The state of one search. `reachable_files` makes it, and it only reads the file system."""

    def __init__(self, locked: tuple[str, ...], installed: tuple[str, ...]) -> None:
        self.found: set[str] = set()
        self._locked, self._installed = locked, installed
        self._include_path: list[str] = []
        self._listed_folders: set[str] = set()
        self._linked_folders: set[str] = set()
        self._unread: list[str] = []
        self._tried: set[str] = set()
        self._searched_names: set[str] = set()
        self._macros: dict[str, set[str]] = {}
        self._names_in_macros: set[str] = set()
        self._tested_in_macros: set[str] = set()
        self._folders_read: set[str] = set()
        self._included_macros: set[str] = set()
        self._folders_using_macros: set[str] = set()
        self._directives: list[str] = []

    def add_folder(self, root: str) -> None:
        """Put `root` on the include path, and add the headers under it."""
        if f"{root}/".startswith(self._locked):
            return
        self._include_path.append(root)
        if root in self._listed_folders:
            return
        self._listed_folders.add(root)
        for folder, folders, names in os.walk(root):
            self._listed_folders.add(folder)
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            self._linked_folders.update(links)
            self.found.update(f"{folder}/{name}" for name in links)
            folders[:] = [name for name in folders if not name.startswith(_UNLISTED_FOLDERS)]
            for name in names:
                if name.endswith(_HEADERS) or _is_bare_header(folder, name):
                    self.add_file(f"{folder}/{name}")

    def add_file(self, path: str) -> None:
        if path not in self.found and not path.startswith(self._locked):
            self.found.add(path)
            if not path.startswith(self._installed):
                self._unread.append(path)

    def read_files(self) -> None:
        """Follow the directives of each file that was added, and of those that they name."""
        while self._unread:
            path = self._unread.pop()
            self._folders_read.add(folder := os.path.dirname(path))
            for keyword, text in _DIRECTIVE.findall(_source_text(path)):
                self.read_directive(keyword, text, folder)
            if not self._unread:
                self._look_for_names_in_macros()

    def read_directive(self, keyword: str, text: str, folder: str) -> None:
        self._directives.append(text)
        names = [quoted or angled for quoted, angled in _QUOTED_NAME.findall(text)]
        text = re.sub(rf'("[^"]*")|//.*|{_COMMENT}', r"\1 ", text) if "/" in text else text
        macro = _MACRO.match(text)
        if "." in text:
            names += _BARE_NAME.findall(_QUOTED_NAME.sub("", text))
        for name in names:
            self.look_for(name, folder)
        if keyword == "define":
            self._names_in_macros.update(names)
        included = _TESTED_MACRO.findall(text) if "__has_" in text else []
        if macro and keyword == "define":
            self._macros.setdefault(macro[1].rstrip("( \t"), set()).add(text[macro.end() :].strip())
        elif macro and keyword not in ("if", "elif"):
            included.append(macro[1])
        if "__has_" in text and keyword == "define":
            self._tested_in_macros.update(names)
        if included:
            self._included_macros.update(map(str.strip, included))
            self._folders_using_macros.add(folder)

    def look_for(self, name: str, folder: str) -> None:
        """Add each file that `name` can stand for, in a directive of a file in `folder`."""
        is_listed = name.endswith(_HEADERS) and not any(
            not part or part.startswith(_UNLISTED_FOLDERS) or part in self._linked_folders
            for part in name.split("/")
        )
        if not is_listed or folder not in self._listed_folders:
            self._try(folder, name)
        if not is_listed and name not in self._searched_names:
            self._searched_names.add(name)
            for included in self._include_path:
                self._try(included, name)

    def computes_names(self) -> bool:
        """Tell whether an included macro can give a name that no directive spells out."""
        pending, seen = list(self._included_macros), set()
        while pending:
            value = pending.pop()
            if value in seen or not value or _QUOTED_NAME.fullmatch(value):
                continue
            if not value.isidentifier():
                return True
            seen.add(value)
            pending += self._macros.get(value, ())
        return False

    def add_files_by_suffix(self, project: Iterable[str]) -> bool:
        """Add the files whose suffix some directive spells, and tell whether any was new."""
        words, before = set(re.findall(r"\w+", " ".join(self._directives))), len(self.found)
        own = [root for root in self._include_path if not f"{root}/".startswith(self._installed)]
        for root in {*own, *map(_absolute, project)}:
            for folder, name in _walk(root):
                if name.rpartition(".")[2] in words and not _BUILD_PRODUCT.search(name):
                    self.add_file(f"{folder}/{name}")
        return len(self.found) > before

    def _look_for_names_in_macros(self) -> None:
        """Such a name is relative to the file that uses the macro, not the one that defines it."""
        for folder in self._folders_read:
            uses_macros = folder in self._folders_using_macros
            for name in self._names_in_macros if uses_macros else self._tested_in_macros:
                self.look_for(name, folder)

    def _try(self, folder: str, name: str) -> None:
        path = os.path.join(folder, name)
        if path not in self._tried:
            self._tried.add(path)
            if os.path.isfile(path) and not _NOT_SOURCES.search(path := _absolute(path)):
                self.add_file(path)


def _absolute(path: str) -> str:
    """Resolve `..` as the kernel does, which after a link is not as `abspath` does."""
    before, parent, after = f"/{path}/".rpartition("/../")
    if parent:
        return os.path.abspath(f"{os.path.realpath((before + parent)[1:])}/{after}")
    return os.path.abspath(path)


def _walk(root: str) -> Iterator[tuple[str, str]]:
    for folder, folders, names in os.walk(root):
        folders[:] = [n for n in folders if not n.startswith((*_UNLISTED_FOLDERS[1:], ".git"))]
        yield from ((folder, name) for name in names)


def _is_bare_header(folder: str, name: str) -> bool:
    """Tell `vector` or `Core` from README, a program, or a file that a linker has just opened."""
    if "." in name or (name.isupper() and len(name) > 3) or name.lower().endswith("makefile"):
        return False
    text = _source_text(f"{folder}/{name}")
    return bool(text) and not text.startswith(("#!", "!<"))


def _source_text(path: str) -> str:
    """Return a file's text with its continued lines joined, or nothing if it is not text."""
    try:
        if not os.path.isfile(path):
            return ""
        with open(path, "rb") as file:
            start = file.read(256)
            data = b"" if b"\0" in start else start + file.read()
    except OSError:
        return ""  # the build has just removed it
    return os.fsdecode(data.replace(b"\\\r\n", b"").replace(b"\\\n", b""))
