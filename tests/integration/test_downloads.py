"""What a build fetches is found, locked and served, though the build has no network."""

import json
import re
import tomllib
import zipfile

import pytest

from helpers import build, commit, cubake, git, scripted, write
from servers import repository, serving_folder, tarball

OPEN = "cmake_minimum_required(VERSION 3.26)\nproject(p NONE)\ninclude(FetchContent)\n"


def configured(folder, lists, recipe="", **more):
    """A project whose wheel holds what its CMake files copy to ${OUT}."""
    script = 'cmake -S . -B b -GNinja "-DOUT=$PWD/scripted"\ncmake --build b'
    return scripted(folder, script, recipe, {"CMakeLists.txt": OPEN + lists, **more})


def shipped(run, name):
    with zipfile.ZipFile(run.artifact) as wheel:
        return wheel.read(next(n for n in wheel.namelist() if n.endswith(name))).decode()


def pins(folder):
    lock = tomllib.loads((folder / "recipe.lock").read_text())
    return {d["address"]: d.get("commit") or d["sha256"] for d in lock.get("download", [])}


def allowing(*globs):
    return f"source.allow-fetch = {json.dumps([f'{glob}*' for glob in globs])}"


def copying(name):
    return {"CMakeLists.txt": f"file(COPY {name} DESTINATION ${{OUT}})\n"}


def test_fetchcontent_with_a_nested_fetch_a_submodule_and_a_patch(tmp_path):
    inner = repository(tmp_path / "inner", {"inner.txt": "inner", **copying("inner.txt")})
    module = repository(tmp_path / "module", {"module.txt": "module"})
    lists = f"""
    FetchContent_Declare(inner GIT_REPOSITORY file://{tmp_path}/inner GIT_TAG {inner})
    FetchContent_MakeAvailable(inner)
    file(COPY dep.txt sub/module.txt DESTINATION ${{OUT}})
    """
    repository(tmp_path / "dep", {"dep.txt": "old", "CMakeLists.txt": lists})
    git(tmp_path / "dep", "submodule", "add", "../module", "sub")
    dep = commit(tmp_path / "dep")
    lists = f"""
    FetchContent_Declare(dep GIT_REPOSITORY file://{tmp_path}/dep GIT_TAG {dep}
      PATCH_COMMAND sed -i s/old/patched/ dep.txt)
    FetchContent_MakeAvailable(dep)
    """
    folder = configured(tmp_path / "p", lists)
    run = build(folder, "--no-check")
    assert [shipped(run, f"{name}.txt") for name in ("dep", "inner", "module")] == [
        *("patched", "inner", "module")
    ]
    expected = {"dep": dep, "inner": inner, "module": module}
    assert pins(folder) == {f"file://{tmp_path}/{name}": id for name, id in expected.items()}
    assert f"pinned file://{tmp_path}/dep at {dep}" in run.stderr
    fetched = {c["name"]: c["version"] for c in json.loads(shipped(run, "cdx.json"))["components"]}
    assert expected.items() <= fetched.items()
    assert build(folder, "--no-check", "--locked").job["status"] == "cached"
    assert "identical" in cubake(tmp_path, "verify", run.artifact, "--source", folder).stderr


@pytest.fixture
def tagged(tmp_path):
    """A locked project that takes the tag v1, which has moved since."""
    first = repository(tmp_path / "dep", {"dep.txt": "first"}, "v1")
    lists = f"""
    FetchContent_Declare(dep GIT_REPOSITORY {tmp_path}/dep GIT_TAG v1 GIT_SHALLOW ON)
    FetchContent_Populate(dep)
    file(COPY ${{dep_SOURCE_DIR}}/dep.txt DESTINATION ${{OUT}})
    """
    folder = configured(tmp_path / "p", lists, allowing(tmp_path))
    assert f"pinned file://{tmp_path}/dep v1 at {first}" in cubake(folder, "lock").stderr
    repository(tmp_path / "dep", {"dep.txt": "second"}, "v1")
    return folder


def test_a_moved_tag_counts_only_once_the_lock_is_updated(tagged):
    assert shipped(build(tagged, "--locked", "--no-check"), "dep.txt") == "first"
    cubake(tagged, "lock", "--update")
    assert shipped(build(tagged, "--locked", "--no-check"), "dep.txt") == "second"


def test_locked_refuses_another_tag_and_a_build_drops_the_old_pin(tagged, tmp_path):
    third = repository(tmp_path / "dep", {"dep.txt": "third"}, "v2")
    lists = tagged / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("GIT_TAG v1", "GIT_TAG v2"))
    assert f"does not pin file://{tmp_path}/dep v2" in build(tagged, "--locked", expect=2).stderr
    build(tagged, "--no-check")
    assert (tagged / "recipe.lock").read_text().count("[[download]]") == 1
    assert pins(tagged) == {f"file://{tmp_path}/dep": third}


def test_archives_and_files_are_fetched_for_an_offline_build(tmp_path, cache):
    with serving_folder(write(tmp_path / "www", {"one.txt": "one"})) as www:
        two = tarball(tmp_path / "www/two.tar.gz", "two", {"two.txt": "2", **copying("two.txt")})
        tarball(tmp_path / "www/three.tar.gz", "three", {"three.txt": "3"})
        lists = f"""
        file(DOWNLOAD {www}/one.txt ${{OUT}}/one.txt)
        FetchContent_Declare(two URL {www}/two.tar.gz URL_HASH SHA256={two})
        FetchContent_MakeAvailable(two)
        include(ExternalProject)
        ExternalProject_Add(three URL {www}/three.tar.gz CONFIGURE_COMMAND "" BUILD_COMMAND ""
          INSTALL_COMMAND cp <SOURCE_DIR>/three.txt ${{OUT}})
        """
        folder = configured(tmp_path / "p", lists, allowing(www))
        cubake(folder, "fetch")
    run = build(folder, "--offline", "--locked", "--no-check")
    assert [shipped(run, f"{name}.txt") for name in ("one", "two", "three")] == ["one", "2", "3"]
    assert pins(folder)[f"{www}/two.tar.gz"] == two


def test_lock_stops_before_the_compile(tmp_path):
    dep = repository(tmp_path / "dep", {"dep.h": ""})
    lists = f"""
    cmake_minimum_required(VERSION 3.26)
    project(p VERSION 1 LANGUAGES C)
    include(FetchContent)
    FetchContent_Declare(dep GIT_REPOSITORY ${{CMAKE_SOURCE_DIR}}/../dep GIT_TAG {dep})
    FetchContent_MakeAvailable(dep)
    add_library(p p.c)
    """
    content = {"CMakeLists.txt": lists, "p.c": "#error compiled", "recipe.toml": "schema = 1"}
    folder = write(tmp_path / "p", content)
    assert "warning" not in cubake(folder, "lock").stderr
    assert pins(folder) == {"../dep": dep}


@pytest.mark.parametrize(
    "script",
    [
        "git clone {dep} d && git -C d checkout v1",
        "git clone --depth 1 --branch v1 {dep} d",
        "git init d && cd d && git remote add origin {dep} && git fetch --depth 1 origin v1"
        " && git checkout FETCH_HEAD && cd ..",
    ],
)
def test_git_in_a_build_script(tmp_path, script):
    repository(tmp_path / "dep", {"dep.txt": "tagged"}, "v1")
    repository(tmp_path / "dep", {"dep.txt": "later"})
    script = script.format(dep=f"file://{tmp_path}/dep") + "\ncp d/dep.txt scripted"
    folder = scripted(tmp_path / "p", script, allowing(f"file://{tmp_path}"))
    assert shipped(build(folder, "--no-check"), "dep.txt") == "tagged"


def test_a_public_https_address_is_served_from_the_users_git_mirror(tmp_path):
    repository(tmp_path / "mirror/dep", {"dep.txt": "mirrored"})
    config = f'[url "{tmp_path}/mirror/"]\ninsteadOf = https://example.invalid/\n'
    env = {"GIT_CONFIG_GLOBAL": str(write(tmp_path, {"gitconfig": config}) / "gitconfig")}
    folder = scripted(
        tmp_path / "p", "git clone https://example.invalid/dep\ncp dep/* scripted", ""
    )
    assert shipped(build(folder, "--no-check", env=env), "dep.txt") == "mirrored"
    assert list(pins(folder)) == ["https://example.invalid/dep"]


def test_a_bundle_that_the_source_excludes_is_pinned_by_its_relative_path(tmp_path):
    dep = repository(tmp_path / "dep", {"dep.txt": "bundled", **copying("dep.txt")})
    lists = f"""
    FetchContent_Declare(dep GIT_REPOSITORY ${{CMAKE_SOURCE_DIR}}/dep.bundle GIT_TAG {dep})
    FetchContent_MakeAvailable(dep)
    """
    folder = configured(tmp_path / "p", lists, 'source.exclude = "dep.bundle"')
    git(tmp_path / "dep", "bundle", "create", folder / "dep.bundle", "--all")
    assert shipped(build(folder, "--no-check"), "dep.txt") == "bundled"
    assert pins(folder) == {"./dep.bundle": dep}


def test_meson_wraps(tmp_path):
    one = repository(tmp_path / "one", {"meson.build": "project('one')", "one.txt": "1"})
    with serving_folder(tmp_path / "www") as www:
        content = {"meson.build": "project('two')", "two.txt": "2"}
        two = tarball(tmp_path / "www/two.tar.gz", "two", content)
        wraps = {
            "meson.build": "project('p')\nsubproject('one')\nsubproject('two')",
            "subprojects/one.wrap": f"[wrap-git]\nurl = {tmp_path}/one\nrevision={one}\ndepth=1",
            "subprojects/two.wrap": f"[wrap-file]\ndirectory = two\nsource_url = {www}/two.tar.gz\n"
            f"source_filename = two.tar.gz\nsource_hash = {two}",
        }
        script = "meson setup b\ncp subprojects/*/*.txt scripted"
        folder = scripted(tmp_path / "p", script, f'build.pypi = "meson"\n{allowing(www)}', wraps)
        run = build(folder, "--no-check")
    assert [shipped(run, name) for name in ("one.txt", "two.txt")] == ["1", "2"]


@pytest.mark.parametrize("kind", ["file", "repository", "server"])
def test_local_and_private_addresses_need_the_recipes_leave(tmp_path, kind):
    repository(tmp_path / "private", {"secret.txt": "secret"})
    with serving_folder(tmp_path / "private") as www:
        address, options = {
            "file": (f"file://{tmp_path}/private/secret.txt", "URL {} DOWNLOAD_NO_EXTRACT ON"),
            "server": (f"{www}/secret.txt", "URL {} DOWNLOAD_NO_EXTRACT ON"),
            "repository": (f"file://{tmp_path}/private", "GIT_REPOSITORY {} GIT_TAG HEAD"),
        }[kind]
        lists = f"FetchContent_Declare(s {options.format(address)})\nFetchContent_MakeAvailable(s)"
        lists += "\nfile(COPY ${s_SOURCE_DIR}/secret.txt DESTINATION ${OUT})"
        folder = configured(tmp_path / "p", lists)
        said = build(folder, expect=1).stderr
        assert f"CMakeLists.txt:4 asks for {address}" in said
        assert pins(folder) == {}
        write(
            folder,
            {"recipe.toml": "schema = 1\n" + re.search(r"\[source\]\n.*", said)[0]},
        )
        assert shipped(build(folder, "--no-check"), "secret.txt") == "secret"
    assert list(pins(folder)) == [address]


def test_a_scripts_own_download_is_named_and_served_once_allowed(tmp_path):
    with serving_folder(write(tmp_path / "www", {"h.txt": "header"})) as www:
        code = f"import urllib.request as r\n\nr.urlretrieve('{www}/h.txt', 'scripted/h.txt')"
        folder = scripted(tmp_path / "p", "python get.py", "", {"get.py": code})
        said = build(folder, expect=1).stderr
        assert f"get.py:3 downloads {www}/h.txt" in said
        assert f'allow-fetch = ["{www}/h.txt"]' in said
        run = build(folder, "--no-check", "--set", f'source.allow-fetch=["{www}/h.txt"]')
    assert shipped(run, "h.txt") == "header"


def test_https_is_served_to_cmake_and_python(tmp_path):
    """The lock and the cache already have the file, so nothing is asked of its host."""
    address = "https://example.invalid/one.txt"
    lists = f"file(DOWNLOAD {address} ${{OUT}}/one.txt TLS_VERIFY ON)"
    with serving_folder(write(tmp_path / "www", {"one.txt": "one"})) as www:
        plain = lists.replace(address, f"{www}/one.txt")
        folder = configured(tmp_path / "p", plain, allowing(www))
        build(folder, "--no-check")
    lock = folder / "recipe.lock"
    lock.write_text(lock.read_text().replace(f"{www}/one.txt", address))
    get = f"import urllib.request as r; r.urlretrieve('{address}', 'scripted/two.txt')"
    script = f'{(folder / "build.sh").read_text()}\npython -c "{get}"'
    write(folder, {"CMakeLists.txt": OPEN + lists, "build.sh": script})
    run = build(folder, "--no-check", "--offline", "--locked")
    assert [shipped(run, name) for name in ("one.txt", "two.txt")] == ["one", "one"]


def test_a_denied_download_is_not_fetched(tmp_path):
    lists = "file(DOWNLOAD https://example.invalid/x x STATUS s)\nfile(WRITE ${OUT}/s.txt ${s})"
    folder = configured(tmp_path, lists, 'source.deny-fetch = "https://example.invalid/*"')
    assert shipped(build(folder, "--no-check"), "s.txt").startswith("22")
    assert pins(folder) == {}


def test_crates_from_git_and_from_a_registry(tmp_path):
    def crate(name, number):
        manifest = f'[package]\nname = "{name}"\nversion = "1.0.0"\nedition = "2021"\n'
        return {"Cargo.toml": manifest, "src/lib.rs": f"pub const N: i32 = {number};"}

    repository(tmp_path / "one", crate("one", 0))
    one = repository(tmp_path / "one", crate("one", 40))
    repository(tmp_path / "one", crate("one", 1))
    with serving_folder(tmp_path / "www") as www:
        write(tmp_path / "www", {"config.json": json.dumps({"dl": www + "/{crate}.crate"})})
        two = tarball(tmp_path / "www/two.crate", "two-1.0.0", crate("two", 2))
        needs = f'[dependencies]\none = {{ git = "file://{tmp_path}/one" }}\n'
        needs += 'two = { version = "1", registry = "own" }'
        lock = f"""
        version = 4
        [[package]]
        name = "one"
        version = "1.0.0"
        source = "git+file://{tmp_path}/one#{one}"
        [[package]]
        name = "p"
        version = "1.0.0"
        dependencies = ["one", "two"]
        [[package]]
        name = "two"
        version = "1.0.0"
        source = "sparse+{www}/"
        checksum = "{two}"
        """
        content = {
            "Cargo.toml": crate("p", 0)["Cargo.toml"] + needs,
            "Cargo.lock": lock,
            ".cargo/config.toml": f'registries.own.index = "sparse+{www}/"',
            "src/main.rs": 'fn main() { print!("{}", one::N + two::N); }',
        }
        recipe = f'build.conda = "rust"\n{allowing(www)}'
        folder = scripted(tmp_path / "p", "cargo run --locked > scripted/n.txt", recipe, content)
        assert shipped(build(folder, "--no-check"), "n.txt") == "42"
    assert pins(folder) == {f"file://{tmp_path}/one": one, "crate:two/1.0.0": two}


def test_extra_sources_are_put_into_their_folders_and_verified(tmp_path):
    rev = repository(tmp_path / "one", {"one.txt": "1"})
    sha256 = tarball(tmp_path / "two.tar.gz", "two", {"two.txt": "2"})
    write(tmp_path / "three", {"three.txt": "3"})
    recipe = f"""
    source.extra = [
      {{ git = "{tmp_path}/one", rev = "{rev}", folder = "deps/one" }},
      {{ url = "file://{tmp_path}/two.tar.gz", sha256 = "{sha256}", folder = "deps/two" }},
      {{ path = "../three/three.txt", folder = "deps/three" }},
    ]"""
    folder = scripted(tmp_path / "p", "cat deps/{one,two,three}/* > scripted/all.txt", recipe)
    run = build(folder, "--no-check")
    assert shipped(run, "all.txt") == "123"
    sources = ["--source", folder, "--source", tmp_path / "three/three.txt"]
    assert "identical" in cubake(tmp_path, "verify", run.artifact, *sources).stderr
    write(folder, {"deps/one/one.txt": "mine"})
    assert "already has deps/one/one.txt" in build(folder, expect=2).stderr


def test_with_no_sandbox_a_build_still_gets_only_what_is_pinned(tagged):
    run = build(tagged, "--locked", "--no-check", "--no-sandbox")
    assert shipped(run, "dep.txt") == "first"


def test_head_is_not_taken_for_the_tag_that_was_pinned_before(tagged):
    lists = tagged / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("GIT_TAG v1 GIT_SHALLOW ON", "GIT_TAG HEAD"))
    assert shipped(build(tagged, "--no-check"), "dep.txt") == "second"


def test_a_tag_that_is_gone_and_no_longer_wanted_blocks_nothing(tagged, tmp_path):
    third = repository(tmp_path / "dep", {"dep.txt": "third"}, "v2")
    git(tmp_path / "dep", "tag", "--delete", "v1")
    lists = tagged / "CMakeLists.txt"
    lists.write_text(lists.read_text().replace("GIT_TAG v1", "GIT_TAG v2"))
    cubake(tagged, "lock", "--update")
    assert pins(tagged) == {f"file://{tmp_path}/dep": third}


def test_cmakes_download_of_a_local_file_is_never_an_empty_one(tmp_path):
    address = f"file://{write(tmp_path, {'a.txt': 'local'})}/a.txt"
    folder = configured(tmp_path / "p", f"file(DOWNLOAD {address} ${{OUT}}/a.txt)")
    assert "it is on this machine" in build(folder, expect=1).stderr
    run = build(folder, "--no-check", "--set", f"source.allow-fetch={address}")
    assert shipped(run, "a.txt") == "local"
