import json

import pytest

from cubake.records.manifest import Artifact

WHEEL = {"kind": "wheel", "path": "a.whl", "sha256": "0", "tags": []}
IMAGE = WHEEL | {"kind": "image", "manifest_tags": ["all"], "publish": True, "base": None}
IMAGE |= {"base_digest": None, "storage_driver": "vfs"}


@pytest.mark.parametrize("fields", [WHEEL, IMAGE, WHEEL | {"of_a_later_release": 1}])
def test_an_artifact_is_written_with_the_keys_that_it_was_given(fields):
    written = json.loads(Artifact.model_validate(fields).model_dump_json())
    assert list(written.items()) == list(fields.items())
