"""A back end with no start-up cost: it runs build.sh and packs what that leaves in scripted/."""

import subprocess
import zipfile
from pathlib import Path


def lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def get_requires_for_build_wheel(config_settings=None):
    return lines("build-requires.txt")


def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    Path("scripted").mkdir(exist_ok=True)
    Path("scripted/__init__.py").touch()
    subprocess.run(["bash", "-e", "build.sh"], check=True)
    name = "scripted-1.0-py3-none-linux_x86_64.whl"
    requires = "".join(f"Requires-Dist: {line}\n" for line in lines("requires.txt"))
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for file in Path("scripted").rglob("*"):
            wheel.write(file)
        info = "scripted-1.0.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: scripted\nVersion: 1.0\n{requires}"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n")
    return name
