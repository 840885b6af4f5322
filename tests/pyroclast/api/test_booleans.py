import pytest

from pyroclast.api.booleans import parse_bool


@pytest.mark.parametrize(
    ("texts", "value"),
    [("1 t T true TRUE True", True), ("0 f F false FALSE False", False), ("yes n tRUE 2 ", None)],
)
def test_only_gos_spellings_are_read(texts, value):
    assert {parse_bool(text) for text in texts.split(" ")} == {value}
