import re

import pytest

from cubake.compile.wrapper.architectures import with_archs
from cubake.compile.wrapper.probe import report_as_native
from cubake.spec.archs import for_compiler, parse_archs
from helpers import output

KNOWN = ["75", "80", "86", "90", "90a", "100", "100a", "100f", "103", "103a", "120", "120a"]


def test_forced_architectures_replace_every_spelling():
    line = "-gencode arch=compute_70,code=sm_70 -gencode=arch=compute_75,code=sm_75 -arch=sm_80 "
    line += "--generate-code=arch=compute_90,code=[sm_90] --gpu-architecture sm_86 -O3 -c a.cu"
    aimed = with_archs(line.split(), ["NEW"], "/nvvm", force=True)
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
    assert with_archs(line.split(), sm.split(), "/nvvm", force=force) == expected.split()


def gencode(archs):
    return for_compiler(parse_archs(archs.split()))


def compiled_for(own, job, force):
    """The codes that a file with the flags `own` gets, and the notes about it."""
    notes = []
    args = with_archs(
        ["-c", "k.cu", *own], gencode(job), "", force=force, known=KNOWN, note=notes.append
    )
    return " ".join(re.findall(r",code=(\w+)", " ".join(args))), notes


@pytest.mark.parametrize(
    ("own", "job", "expected"),
    [
        ("90a", "80 90a", "sm_90a"),
        ("90a", "80 90+ptx", "sm_90a"),
        ("90a 100a 120a", "80 100a", "sm_100a"),
        ("100a 103a", "100f", "sm_100a sm_103a"),
        ("100a 103a", "103", "sm_103a"),
        ("100f", "103a 120", "sm_100f"),
        ("80 90a", "75 90", "sm_75 sm_90a"),
        ("80 90 90a", "90", "sm_90"),
        ("80 100a", "100", "sm_100"),
    ],
)
def test_a_specific_list_is_narrowed_and_never_widened(own, job, expected):
    assert compiled_for(gencode(own), job, True) == (expected, [])


@pytest.mark.parametrize(
    "own",
    [
        "-arch=sm_90a",
        "-arch compute_90a -code sm_90a",
        "--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]",
    ],
)
def test_each_spelling_of_a_specific_list(own):
    assert compiled_for(own.split(), "80 90", True) == ("sm_90a", [])


def test_a_file_for_none_of_the_jobs_gpus_keeps_its_oldest():
    codes, (note,) = compiled_for(gencode("90a 100a"), "80", True)
    assert (codes, "only for 90a, 100a" in note) == ("sm_90a", True)


@pytest.mark.parametrize("own", ["-arch=native", "--gpu-architecture all", "-arch=all-major"])
def test_a_keyword_means_the_jobs(own):
    assert compiled_for(own.split(), "80 90", False) == ("sm_80 sm_90", [])
    line = ["-ptx", *own.split()]
    assert with_archs(line, gencode("80 90"), "", force=False) == ["-ptx", "-arch=sm_80"]


@pytest.mark.parametrize(
    ("own", "expected"), [("70 75+ptx", "sm_75 compute_75"), ("70+ptx", "sm_80 sm_90")]
)
def test_a_dropped_architecture_is_left_out_with_a_note(own, expected):
    codes, (note,) = compiled_for(gencode(own), "80 90", False)
    assert (codes, "sm_70" in note) == (expected, True)


def test_cmakes_test_program_names_the_jobs_gpus(tmp_path):
    program = tmp_path / "abi"
    program.write_bytes(b"\x7fELF\0(INFO:sizeof_dptr[08]")
    program.chmod(0o755)
    report_as_native(str(program), "80;90")
    assert output(program) == "80;90\n"
    assert program.read_bytes().endswith(b"INFO:sizeof_dptr[08]")
