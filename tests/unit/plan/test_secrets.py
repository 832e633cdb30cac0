import json

RECIPE = """
[source]
url = "https://ci:hunter1@host.example/a.tar.gz?key=hunter2"
sha256 = "0000000000000000000000000000000000000000000000000000000000000000"
[vars]
word = "hunter3"
token = "hunter4"
plain = "kept"
[build]
before = ["fetch https://ci:{vars.word}@host.example"]
env = { HF_TOKEN = "hunter5", https_proxy = "ci:hunter6@proxy:3128", MODE = "{vars.plain}" }
cmake-define = { LICENSE_KEY = "hunter7" }
"""


def test_explain_shows_no_secret(plan):
    index = "build.env.INDEX=https://ci:hunter8/x@host.example/simple"
    (job,) = plan(RECIPE)["jobs"]
    shown = plan(RECIPE, "--explain", job["id"], "--set", index)
    assert "hunter" not in json.dumps(shown) + plan.stderr
    assert shown["recipe"]["build"]["env"] == {
        "HF_TOKEN": "****",
        "https_proxy": "proxy:3128",
        "MODE": "{vars.plain}",
        "INDEX": "https://host.example/simple",
    }
    assert shown["placeholders"]["vars.plain"] == "kept"
