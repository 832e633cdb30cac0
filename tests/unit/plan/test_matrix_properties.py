"""The matrix against a simple model of it."""

import itertools
import json
from fnmatch import fnmatchcase
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubake.errors import InputError
from cubake.plan.planner import make_plan
from cubake.plan.recipes import read_recipe
from cubake.plan.selection import Selection
from cubake.spec.document import parse_toml
from cubake.spec.workspace import load_workspace

VALUES = {
    "toolchain": ["cpu", "cuda12.6", "cuda12.8", "cuda13.0"],
    "framework": ["none", "torch2.8", "torch2.14", "tensorflow2.19"],
    "python": ["3.11", "3.12", "3.14"],
    "axis.flavor": ["a", "b"],
}
GLOBS = {"toolchain": ["cuda12.*"], "framework": ["torch*"], "python": ["3.1[12]"]}

products = st.fixed_dictionaries(
    {axis: st.lists(st.sampled_from(VALUES[axis]), min_size=1, max_size=3) for axis in VALUES}
)
patterns = st.fixed_dictionaries(
    {},
    optional={
        axis: st.lists(st.sampled_from(VALUES[axis] + GLOBS.get(axis, [])), min_size=1, max_size=2)
        for axis in VALUES
    },
).filter(bool)
matrices = st.lists(st.tuples(products, st.lists(patterns, max_size=2)), min_size=1, max_size=2)


def fits(point, pattern):
    return all(any(fnmatchcase(point[a], glob) for glob in globs) for a, globs in pattern.items())


def model(matrix):
    """Each job's id, with its axes."""
    points = (
        point
        for axes, excludes in matrix
        for values in itertools.product(*(axes[axis] for axis in VALUES))
        if (point := dict(zip(VALUES, values, strict=True)))
        if not any(fits(point, exclude) for exclude in excludes)
    )
    return {
        "demo/{}-{}-py{}-x86_64-{}".format(*point.values()).replace("-none", ""): point
        for point in points
    }


def keys(table):
    return [f"{axis} = {json.dumps(values)}" for axis, values in table.items()]


@pytest.fixture
def planned(plan):
    workspace = load_workspace(plan.folder)

    def planned(matrix, selectors):
        """The ids of the jobs and of those dropped as unworkable; None if nothing can be built."""
        lines = ["schema = 1", 'wheel.name = "demo-{axis.flavor}"']
        for axes, excludes in matrix:
            lines += ["[[matrix]]", *keys(axes)]
            lines += [line for each in excludes for line in ("[[matrix.exclude]]", *keys(each))]
        recipe = read_recipe(parse_toml("\n".join(lines), plan.folder / "recipe.toml"), Path())
        try:
            made = make_plan([recipe], workspace, Selection(axes=selectors))
        except InputError as error:
            assert any(cause in str(error) for cause in ("no job", "has no build", "has no wheel"))
            return None
        return [job.id for job in made.jobs], list(made.excluded)

    return planned


@settings(max_examples=60)
@given(matrices)
def test_every_point_is_one_job_or_is_dropped(planned, matrix):
    points = model(matrix)
    plain = {id for id, point in points.items() if point["framework"] == "none"}
    if result := planned(matrix, {}):
        jobs, dropped = result
        assert sorted(jobs + dropped) == sorted(points)
        assert plain <= set(jobs)
    else:
        assert not plain


@settings(max_examples=60)
@given(matrices, patterns)
def test_selectors_only_narrow(planned, matrix, selectors):
    if result := planned(matrix, selectors):
        chosen = [id for id, point in model(matrix).items() if fits(point, selectors)]
        assert sorted(itertools.chain(*result)) == sorted(chosen)
