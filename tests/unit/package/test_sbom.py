import json
import tarfile

from cubake.formats import cyclonedx, oci
from cubake.image import labels
from helpers import write


def test_a_debian_package_is_named_with_its_distribution(tmp_path):
    contents = {
        "var/lib/dpkg/status": "Package: curl\nStatus: install ok installed\nVersion: 8.5\n",
        "usr/lib/os-release": "ID_LIKE=debian\nID=ubuntu\n",
    }
    with tarfile.open(tmp_path / "layer", "w") as layer:
        layer.add(write(tmp_path / "root", contents), ".")
    blob = oci.describe(oci.write_blob(tmp_path, (tmp_path / "layer").read_bytes()))
    manifest = oci.write_blob(tmp_path, {"config": blob, "layers": [blob]})
    assert [c["purl"] for c in labels.installed_packages(manifest)] == ["pkg:deb/ubuntu/curl@8.5"]


def test_a_package_of_two_environments_is_listed_once():
    twice = [cyclonedx.component("libgcc", "14", "toolchain") for _ in range(2)]
    assert json.loads(cyclonedx.render({}, twice, 0))["components"] == twice[:1]
