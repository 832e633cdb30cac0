"""`--toolkit` and `--framework-from`."""

import sys

import pytest
import uv

from cubake.cache.cache import open_cache
from cubake.network.pip_config import uv_environment
from helpers import KERNEL, LOAD, build, cuobjdump, metadata, output, scripted, unzip

FILES = {"k.cu": KERNEL, "scripted/__init__.py": LOAD}


def run_uv(*arguments):
    output(
        uv.find_uv_bin(),
        *arguments,
        env=uv_environment() | {"UV_CACHE_DIR": str(open_cache().subfolder("uv"))},
    )


@pytest.fixture
def toolkit(cache):
    """CUDA in NVIDIA's own layout, from NVIDIA's own wheels."""
    run_uv(
        "pip",
        "install",
        "--python",
        sys.executable,
        "--target",
        cache / "toolkit",
        "cuda-toolkit[nvcc,cudart,cccl]==13.0.*",
    )
    root = cache / "toolkit/nvidia/cu13"
    (root / "lib64").symlink_to("lib")
    return root


def test_an_installed_toolkit_is_checked_used_and_recorded(tmp_path, toolkit):
    script = (
        "nvcc --version\nnvcc -Xcompiler -fPIC -c k.cu -o k.o\nnvcc -shared k.o -o scripted/libk.so"
    )
    scripted(tmp_path, f"{script}\ntest ! -e /cubake/toolchain/bin/nvcc", "", FILES)
    run = build(tmp_path, "--toolkit", toolkit, "--arch", "80")
    assert run.job["id"] == "scripted/cuda13.0-py3.12-x86_64"
    assert f"V{run.job['toolkit']}" in (tmp_path / "dist" / run.job["log"]).read_text()
    assert cuobjdump(unzip(run.artifact, tmp_path / "dist/x") / "scripted/libk.so") == {"sm_80"}
    assert not (tmp_path / "recipe.lock").exists()
    assert (
        "is CUDA 13.0"
        in build(tmp_path, "--toolkit", toolkit, "--toolchain", "cuda11.8", expect=2).stderr
    )
    assert "--toolkit PATH" in build(tmp_path, "--toolchain", "cuda11.8", expect=2).stderr


def test_an_installed_framework_is_built_against(tmp_path, cache):
    python = cache / "vendor/bin/python"
    run_uv("venv", "--python", sys.executable, cache / "vendor")
    run_uv("pip", "install", "--python", python, "jax==0.10.2")
    script = """
    include=$(python -c 'import jax; print(jax.ffi.include_dir())')
    python -c 'import jax; assert jax.__version__ == "0.10.2"'
    echo '#include <xla/ffi/api/c_api.h>' >> k.cu
    nvcc -I "$include" -shared -Xcompiler -fPIC k.cu -o scripted/libk.so
    """
    run = build(scripted(tmp_path, script, files=FILES), "--framework-from", python, "--arch", "80")
    assert run.job["id"] == "scripted/cuda13.0-jax0.10-py{}.{}-x86_64".format(*sys.version_info)
    assert run.job["installed_framework"] == "0.10.2"
    assert "Requires-Dist: jax>=0.10" in metadata(run.artifact)
    assert "+ jax" not in (tmp_path / "dist" / run.job["log"]).read_text()
    assert (
        "has no torch"
        in build(tmp_path, "--framework-from", python, "--framework", "torch*", expect=2).stderr
    )
