import pytest

from pyroclast.spelling import did_you_mean


@pytest.mark.parametrize(
    ("word", "ending"),
    [
        ("gagn", "; did you mean gang?"),
        ("PODFAILED", "; did you mean PodFailed?"),
        ("volcano", ""),
        ("", ""),
    ],
)
def test_only_a_close_word_is_suggested(word, ending):
    assert did_you_mean(word, ["gang", "PodFailed", "priority"]) == ending


def test_it_is_found_among_thousands_and_shown_as_asked():
    known = [*(f"team-{number}" for number in range(5000)), "research"]
    assert did_you_mean("reserch", known, repr) == "; did you mean 'research'?"
