import pytest

from cubake.records.provenance import Provenance
from helpers import ROOT

JOB = "cuda13.0-py3.12-x86_64"
MATRIX = '[matrix]\ntoolchain = "cuda13.0"\npython = "3.12"\nplatform = "x86_64"\n[build]\n'


@pytest.mark.parametrize(
    ("build", "arguments", "forced"),
    [
        ("", [], None),
        ("", ["--arch", "80"], True),
        ("", ["--force-archs"], True),
        ('archs = ["80"]', [], True),
        ("force-archs = false", ["--arch", "80"], False),
        ('archs = ["80"]', ["--set", "build.force-archs=false"], False),
    ],
)
def test_named_architectures_are_forced_unless_that_is_refused(plan, build, arguments, forced):
    recipe = plan.explain(MATRIX + build, JOB, *arguments)["recipe"]
    assert recipe.get("build", {}).get("force-archs") is forced


def test_a_record_without_the_key_forces_nothing():
    text = (ROOT / "tests/released/schema1/cubake.json").read_text()
    build = Provenance.model_validate_json(text).job.recipe.build
    assert build.archs
    assert not build.force_archs
