"""Whatever the input, planning ends with exit code 0 or 2, never with a traceback."""

import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubake.cli.plan import plan as command
from cubake.cli.selectors import Selectors
from cubake.errors import InputError
from cubake.spec.catalog import load_catalog
from cubake.spec.recipe import Matrix, Settings

TABLES = {name: field.annotation for name, field in Settings.model_fields.items()}
SETTINGS = [
    *TABLES,
    *(
        f"{table}.{field.alias}"
        for table, model in TABLES.items()
        for field in getattr(model, "model_fields", {}).values()
    ),
    *("vars.x", "package.version.file", "build.env.X", "build.config-settings.a"),
]
AXES = [*Matrix.model_fields, "axis.x"]
KEYS = [
    *SETTINGS,
    *(f"matrix.{axis}" for axis in AXES),
    *("matrix", "matrix.exclude.python", "override", "override.when", "override.when.toolchain"),
]
SELECTORS = ["toolchain", "framework", "python", "platform", "axis", "only", "arch", "date"]

WORDS = [
    *("cpu", "cuda12.8", "cuda13*", "torch", "jax0.10", "none", "3.12", "aarch64", "90a", "x=a"),
    *("wheel", "sdist", "conda", "abi3", "cublas", "1.0", "2.10", "demo", "x==1", "a" * 64),
    *("{name}", "{vars.x}", "{axis.x}", "{", "}", "", " ", ",", "*", "[", "[z-a]", "\\", "!", "\n"),
    *(".", "..", "recipe.toml", "pyproject.toml", "pyproject.toml/x", "x" * 300, "9" * 5000),
    *("\u0662.\u0661", "x; " + "(" * 2000, 'x; os_name ~= "a"'),
]
texts = st.sampled_from(WORDS) | st.text(max_size=8)
values = st.recursive(
    texts | st.booleans() | st.integers() | st.floats(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["x", "file", "when", *AXES]) | texts, inner, max_size=2)
    ),
    max_leaves=4,
)
assignments = st.dictionaries(st.sampled_from(KEYS), texts | values, max_size=3)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


def lines(keys, prefix=""):
    return "".join(f"{prefix}{key} = {toml(value)}\n" for key, value in keys.items())


@pytest.fixture
def survives(plan, monkeypatch):
    catalog = load_catalog()
    monkeypatch.setattr("cubake.spec.workspace.load_catalog", lambda own: catalog)

    def survives(content, assignments=()):
        raw = content if isinstance(content, bytes) else f"schema = 1\n{content}".encode()
        (plan.folder / "recipe.toml").write_bytes(raw)
        # Not through the argument parser, which would take most of the time.
        with suppress(InputError):
            command(selectors=Selectors(set=list(assignments)), json=True)

    return survives


@given(st.binary() | st.text() | st.text("[]{}=.,\"'#\n a1"))
def test_any_text(survives, content):
    survives(content)


@given(assignments)
def test_any_values_under_real_keys(survives, keys):
    survives(lines(keys))


@given(
    st.dictionaries(st.sampled_from(SETTINGS), texts | values, max_size=2),
    st.sampled_from(["", "append."]),
)
def test_any_values_in_an_override(survives, keys, prefix):
    survives('[[override]]\nwhen.python = "3.*"\n' + lines(keys, prefix))


@given(assignments)
def test_any_values_through_set(survives, keys):
    survives("", (f"{k}={v if isinstance(v, str) else toml(v)}" for k, v in keys.items()))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.sampled_from([*SELECTORS, "set", "explain"]), texts), max_size=3),
    st.sampled_from(["", 'matrix = { toolchain = "cuda12.8,cpu", axis.x = "a,b" }']),
)
def test_any_selectors(plan, options, recipe):
    code, _ = plan.run(recipe, *(f"--{name}={text}" for name, text in options))
    assert code in (0, 2), plan.stderr


@pytest.mark.parametrize(
    "recipe",
    [
        "a" + ".a" * 1500 + " = 1",
        "outputs = " + "[" * 5000,
        "package.name = 0x" + "f" * 5000,
        f'source.path = "{"x" * 300}"',
        f'source.patches = "{"x" * 300}"',
        'matrix.framework = "torch"\nwheel.stable-abi = "\u0662.\u0661"',
    ],
    ids=range(6),
)
def test_extremes_are_refused(plan, recipe):
    assert "hint: " in plan.error(recipe)
