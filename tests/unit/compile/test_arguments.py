import pytest

from cubake.compile.wrapper import arguments, compiler
from helpers import write


def test_forced_architectures_replace_every_spelling():
    line = "-gencode arch=compute_70,code=sm_70 -gencode=arch=compute_75,code=sm_75 -arch=sm_80 "
    line += "--generate-code=arch=compute_90,code=[sm_90] --gpu-architecture sm_86 -O3 -c a.cu"
    aimed = arguments.with_archs(line.split(), ["NEW"], "/nvvm", force=True)
    assert aimed == ["-O3", "-c", "a.cu", "NEW"]


@pytest.mark.parametrize(
    ("line", "force", "expected"),
    [
        ("-c a.cu", False, "-c a.cu {sm}"),
        ("-c a.cu -arch=sm_75", False, "-c a.cu -arch=sm_75"),
        ("-ptx a.cu", False, "-ptx a.cu -arch=sm_80"),
        ("--cubin a.cu -arch=sm_75", True, "--cubin a.cu -arch=sm_75"),
        ("-dc -dlto a.cu -arch=sm_75", True, "-dc a.cu {lto}"),
        ("-dlto a.cu", False, "a.cu {lto} {sm} -rdc=true -Xnvlink=-dlto,-nvvmpath=/nvvm"),
        ("-dlto a.o", False, "-dlto a.o {sm}"),
        ("-dlink a.o -o b.o", False, "-dlink a.o -o b.o {sm}"),
        ("-rdc=true a.o -o b", False, "-rdc=true a.o -o b {sm}"),
        ("-shared a.o -o b.so", False, "-shared a.o -o b.so"),
        ("-shared a.o -o b.so", True, "-shared a.o -o b.so {sm}"),
        ("--version", True, "--version"),
    ],
)
def test_each_phase_gets_the_architectures_that_it_can_take(line, force, expected):
    sm = "-gencode=arch=compute_80,code=sm_80 -gencode=arch=compute_90,code=sm_90"
    expected = expected.format(sm=sm, lto=sm.replace("=sm", "=lto"))
    assert arguments.with_archs(line.split(), sm.split(), "/nvvm", force=force) == expected.split()


def test_what_is_passed_on_to_another_tool_sets_no_phase():
    line = ["-Xlinker", "-E", "--nvlink-options", "-c", "-Xcompiler", "-I", "k.cu"]
    assert (arguments.is_query(line), arguments.compiles(line)) == (False, False)
    assert arguments.sources(line) == ["k.cu"]
    assert arguments.is_query(["--generate-nonsystem-dependencies", "k.cu"])


@pytest.mark.parametrize(
    ("text", "nvcc", "gcc"),
    [
        ("-DA='x'", "-DA='x'", "-DA=x"),
        ("-I/o'brien", "-I/o'brien", "-I/obrien"),
        (r"-DA=\"x\"", "-DA=x", '-DA="x"'),
        (r'-DA="p q\b"', "-DA=p qb", "-DA=p qb"),
        (r"-DA=1\\,2", r"-DA=1\,2", r"-DA=1\,2"),
    ],
)
def test_response_files_are_split_as_each_compiler_does(text, nvcc, gcc):
    assert arguments.split_file(f"-c\n{text}", nvcc=True) == ["-c", nvcc]
    assert arguments.split_file(f"-c\n{text}", nvcc=False) == ["-c", gcc]


def test_nvcc_keeps_the_quotes_in_its_variables():
    assert arguments.split_variable(' -DA="p q"  -DB=it\'s') == ['-DA="p q"', "-DB=it's"]


def test_threads_are_taken_but_not_their_lookalikes():
    line = ["--threads", "4", "-t2", "-time", "x", "-Xcompiler", "-t", "--threads=8"]
    assert arguments.extract_option(line, ("--threads", "-t")) == (
        ["4", "2", "8"],
        ["-time", "x", "-Xcompiler", "-t"],
    )


def test_dependency_files_always_list_system_headers():
    torch = ["--generate-nonsystem-dependencies-with-compile", "--dependency-output=a.d", "-MMD"]
    assert arguments.normalise(torch) == ["-MD", "-MF", "a.d", "-MD"]


def test_sources_and_include_folders():
    line = [
        "-include",
        "pre.cpp",
        "-Ia",
        "-I",
        "b",
        "-isystem=c",
        "-isystemd",
        "-c",
        "k.cu",
        "-o",
        "k.cu.o",
    ]
    assert arguments.sources(line) == ["k.cu"]
    assert set(arguments.include_folders(line)) == set("abcd")


def test_response_files_are_read(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"a.rsp": '-I"x y" @b.rsp', "b.rsp": "-DB", "loop": "@loop"}))
    assert arguments.expand(["--options-file", "a.rsp", "-c"]) == ["-Ix y", "-DB", "-c"]
    with pytest.raises(ValueError, match="include each other"):
        arguments.expand(["@loop"])


def test_the_runtime_is_linked_before_the_framework():
    line = ["-shared", "-o", "x.so", "a.o", "-ltorch", "-lc10", "core.a", "/lib/libtorch.so"]
    assert arguments.with_libstdcxx_first(line)[3:] == [
        *("a.o", "-lstdc++", "-ltorch", "-lc10", "core.a", "-lstdc++", "/lib/libtorch.so")
    ]


@pytest.mark.parametrize("digit", "0f")
def test_the_seed_is_one_that_nvcc_honours(digit):
    config = {"has_random_seed": True, "path_maps": {}}
    flag = compiler.reproducible_flags(config, digit * 64, ["k.cu"])[-1]
    assert 0 < int(flag.removeprefix("--frandom-seed=")) < 2**31


def test_nvcc_gets_no_more_threads_than_it_has_architectures():
    one = ["-gencode=arch=compute_80,code=sm_80", "-gencode", "arch=compute_80,code=compute_80"]
    three = [*one, "-gencode=arch=compute_90a,code=sm_90a", "-arch=sm_75"]
    cases = [(one, ["4"]), (three, ["4"]), (three, ["2"]), (three, ["0"]), (three, [])]
    assert [arguments.useful_threads(*case) for case in cases] == [1, 3, 2, 3, 1]
