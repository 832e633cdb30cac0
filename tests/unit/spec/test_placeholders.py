import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cubake.spec.placeholders import fill
from helpers import output


def test_the_shell_keeps_its_own_braces():
    assert fill("${X} ${Y:-a} {{a}} {a}", {"a": "1"}) == "${X} ${Y:-a} {a} 1"


@pytest.mark.parametrize("word", ["[{v}]", '"[{v}]"', "'[{v}]'"])
@settings(max_examples=25)
@given(value=st.text("a '\"$;`\\*\n{}"))
def test_a_placeholder_is_one_word_inside_any_quotes(word, value):
    command = fill(f"set -f; printf '%s|' {word}", {"v": value}, quote=True)
    assert output("bash", "-c", command) == f"[{value}]|"
