import pytest

from cubake.log import JobLog, Reporter


@pytest.mark.parametrize(
    ("secret", "text", "masked"),
    [
        ("hf_abc123", "Bearer xhf_abc123.", "Bearer x****."),
        ("first line\nsecond line", "second line\n", "****\n"),
        ('{\n  "key": "v"\n}', """'{\\n  "key": "v"\\n}'""", "'{\\n  ****\\n}'"),
        ("it's/secret", "+ test 'it'\\''s/secret' it%27s%2Fsecret", "+ test '****' ****"),
        ("user:word", "Basic dXNlcjp3b3Jk", "Basic ****"),
        ("1", "1 of 12", "**** of 12"),
    ],
)
def test_a_hidden_value_is_masked_however_it_is_shown(secret, text, masked):
    log = JobLog("test", Reporter())
    log.hide([secret])
    assert log.mask(text) == masked
