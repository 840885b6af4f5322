import pytest

from pyroclast.api.queue_gate import FEATURE
from pyroclast.process.feature_gates import given_in, has_queue_gate, parse


@pytest.mark.parametrize(
    ("words", "on"),
    [
        (["admission", "--port=1"], False),
        ([f"--feature-gates=Newer=false, {FEATURE}=true,"], True),
        (["--feature-gates", f"{FEATURE}=1"], True),
        ([f"--feature-gates={FEATURE}=true", "--feature-gates", f"{FEATURE}=false"], False),
        (["--feature-gates", f"{FEATURE}=true", f"--feature-gates={FEATURE}=false"], False),
        (["--feature-gates=AllAlpha=true"], True),
        ([f"--feature-gates={FEATURE}=false,AllAlpha=true"], False),
    ],
)
def test_the_queue_gate_in_a_command_line(words, on):
    assert has_queue_gate(parse(given_in(words))) is on


@pytest.mark.parametrize("text", [FEATURE, f"{FEATURE}=yes", "=true"])
def test_a_setting_needs_a_name_and_a_boolean(text):
    with pytest.raises(ValueError, match="must be Name=true or Name=false"):
        parse([text])
