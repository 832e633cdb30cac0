import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cubake.spec.model import InvalidValue
from cubake.spec.placeholders import fill
from helpers import output

SCRIPTS = [
    "printf '%s' [{v}]",
    "printf '%s' \"[{v}]\"",
    "printf '%s' '[{v}]'",
    "printf '%s' $'[{v}]'",
    "printf '%s' \"$(printf '%s' [{v}])\"",
    'printf %s "$(printf %s "$( (printf %s "[{v}]") )")"',
    'printf %s "$(case a in a) printf %s [{v}];; esac)"',
    'x=$(case a in (a) :;; esac; echo case x); printf %s "[{v}]"',
    'printf %s "`printf %s [{v}]`"',
    'x=`printf %s "[{v}]"`; printf %s "$x"',
    "# it's {v}\nprintf %s [{v}] # \"",
    'unset x; printf %s "[$x{v}]"',
    ": $((1 << 2)) ${#x} <<< a#\\'\nprintf %s [{v}]",
    "head -c -1 <<END\n[{v}]\nEND",
    "head -c -1 <<'END' # it's\n[{v}]\nEND",
    'head -c -1 <<-END\n\t$(printf %s "[{v}]")\n\tEND',
    'printf %s "$(cat <<END\n[{v}]\nEND\n)"',
    ": <<A <<\\B\nit's\nA\n\"$(\nB\nprintf %s [{v}]",
]


def test_the_shell_keeps_its_own_braces():
    assert fill("${X} ${Y:-a} {{a}} {a}", {"a": "1"}) == "${X} ${Y:-a} {a} 1"


@settings(max_examples=25, derandomize=True, deadline=None)
@given(value=st.text("a '\"$;`\\*\n{}()#!"))
@example(value="$(echo ran) `echo ran` \\\n'\"")
def test_a_placeholder_arrives_as_it_is_wherever_it_stands(value):
    scripts = [fill(script, {"v": value}, quote=True) for script in SCRIPTS]
    printed = output("bash", "-fec", "\nprintf '|'\n".join(scripts))
    assert printed.split("|") == [f"[{value}]"] * len(SCRIPTS)


def test_a_number_is_a_number_and_never_a_file_descriptor():
    script = fill("echo $(({v} + 1)) {v}>/dev/stdout", {"v": "12"}, quote=True)
    assert output("bash", "-c", script) == "13 12\n"


@pytest.mark.parametrize(
    ("script", "value", "reason"),
    [
        ("echo ${x:-{v}}", "a", "inside ${…}"),
        ('echo "${x:-${y}"{v}"}"', "a", "inside ${…}"),
        ("echo $((1 + {v}))", "a[$(id)]", "in arithmetic"),
        ("(( $(echo {v}) ))", "a", "in arithmetic"),
        ("echo \\{v}", "a b", "after a backslash"),
        ("cat <<END\n{v}\nEND", "a\nEND\nid", "ends its here-document"),
        ("cat <<'END'\nE{v}\nEND", "ND", "ends its here-document"),
        ("cat <<{v}\na", "a", "ends a here-document"),
        ("cat <<-END\n{v}\nEND", "a\n\tb", "strips its tabs"),
    ],
)
def test_a_value_that_cannot_arrive_intact_is_refused(script, value, reason):
    with pytest.raises(InvalidValue) as refusal:
        fill(script, {"v": value}, quote=True)
    assert reason in str(refusal.value)


def test_the_refusal_comes_at_planning(plan):
    said = plan.error('[build]\nbefore = "echo $(({toolchain}))"')
    assert "recipe.toml:3: build.before: the placeholder {toolchain}" in said
