"""Copies of the torch project whose kernels the benchmarks of the compile cache build."""

from pathlib import Path

from benchmarks.workbench import Workbench

TORCHES = ("torch2.14", "torch2.13", "torch2.12")
PYTHONS = ("3.12", "3.11", "3.13")
ARCHS = ("80", "90")


def copy_kernels(bench: Workbench, without: str = "") -> Path:
    """Copy the project, less its `heavy` or `light` files if `without` says so."""
    project = bench.copy("kernels")
    for path in project.glob(f"csrc/{without}_*.cu"):
        path.unlink()
    if bench.tiny:
        (project / "csrc/widths.h").write_text("constexpr int widths = 1;\n")
        for path in project.glob("csrc/light_*.cu"):
            path.write_text(f"#include <Python.h>\n__global__ void {path.stem}() {{}}\n")
    return project


def one_job(torch: str = TORCHES[0], python: str = PYTHONS[0], archs: int = 1) -> list[str]:
    return ["--framework", torch, "--python", python, "--arch", ",".join(ARCHS[:archs])]
