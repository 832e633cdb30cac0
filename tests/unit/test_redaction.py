import pytest

from cubake.redaction import is_secret_name, redact, secret_values, strip_credentials


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("https://ci:hunter2@host/simple", "https://****@host/simple"),
        ("https://hunter2@host", "https://****@host"),
        ("https://me@corp.example:hun@ter2@host/a@v1", "https://****@host/a@v1"),
        ("https://ci:hun/ter#2?@host/a@v1", "https://****@host/a@v1"),
        ("https://ci:hun ter'2@host/", "https://****@host/"),
        ("https_proxy=ci:hunter2@proxy", "https_proxy=****@proxy"),
        (r"CORP\ci:hun/te@r2@proxy.example:3128", "****@proxy.example:3128"),
        ("get https://host/a?k=hunter2&v=1#egg=a", "get https://host/a?k=****&v=****#egg=a"),
        ("'https://host/a?hunter2': 403", "'https://host/a?****': 403"),
        ("with url: /a.tar?k=hunter2 (Caused by", "with url: /a.tar?k=**** (Caused by"),
        ("https://host/t/ab-hunter2/main", "https://host/t/****/main"),
        ("-DAPI_KEY=hunter2 DB_PASSWORD='hunter 2' x", "-DAPI_KEY=**** DB_PASSWORD=**** x"),
    ],
)
def test_secrets_are_masked(text, expected):
    assert redact(text) == redact(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "git+https://host:8443/team/repo@v1",
        "git+ssh://git@host/repo@v1",
        "git@host:team/repo.git",
        "http://[::1]:80/a@b",
        "debian:13@sha256:0123 docker://debian:13@sha256:0123",
        "registry.example:5000/app:1@sha256:0123",
        "pkg:conda/zlib@1.3?build=h1&channel=conda-forge",
        "undefined reference to std::cout@@GLIBCXX_3.4 in a.c:12:memcpy@GLIBC_2.14",
        "ls src/a?.c; CC?=gcc; MAX_TOKENS=4; HF_TOKEN=$OTHER",
        "cmake -DSINGLE_PASS=ON -DEOS_TOKEN=2",
        pytest.param("a/b:c." * 200_000 + " @ ? =", id="a very long line"),
        "is it https://host/a? Ask mailto:me@host.example",
    ],
)
def test_other_text_is_left_alone(text):
    assert redact(text) == text


def test_an_artifact_gets_no_trace_of_a_login():
    assert strip_credentials("https://a:b@host/c?d=e a:b@host:1") == "https://host/c?d=**** host:1"


def test_a_name_can_say_that_its_value_is_a_secret():
    secret = ["HF_TOKEN", "PGPASSWORD", "AWS_SECRET_ACCESS_KEY", "GITHUB_PAT", "api-key"]
    plain = ["MAX_TOKENS", "TOKENIZERS_PARALLELISM", "CACHE_KEY", "COMPAT", "BYPASS"]
    assert list(filter(is_secret_name, secret + plain)) == secret
    variables = {"A_TOKEN": "hunter2", "USE_TOKEN": "ON", "URL": "https://ci:hunter3@host"}
    assert secret_values(variables) == {"hunter2", "hunter3"}
