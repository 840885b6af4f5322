"""Inputs that are nearly right, which reach further into a parser than noise does."""

from hypothesis import strategies as st

_NUMBERS = ["0", "-1", "1e999", "9" * 40, "9" * 5000, "nan", ".inf", "\u0663", "\u00b2", "0x10"]
_MARKS = [*",:;[]{}\"'\\\n\t\0 -.*&!|>%", "\ud800", "<<: ", "!!binary ", "!!set ", "{a: " * 600]


@st.composite
def damaged(draw, *samples):
    """One of `samples`, with up to three stretches replaced."""
    text = draw(st.sampled_from(samples))
    for _ in range(draw(st.integers(0, 3))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 6))
        filler = draw(st.sampled_from(["", *_NUMBERS, *_MARKS]) | st.text(max_size=3))
        text = text[:start] + filler + text[end:]
    return text


_SCALARS = (
    st.none()
    | st.booleans()
    | st.sampled_from([0, 1, -1, 7, 2**31, 2**63, 10**400, 0.5, float("inf"), float("nan")])
    | st.sampled_from(["", "1s", "0s", "1e400", "cpu", "cpu, memory", "true", "binpack", "a/*"])
    | st.text(max_size=4)
)
_KEYS = st.sampled_from(["cpu", "memory", "type", "weight", "resources", "enable", "a/*", ""])
ANY_VALUE = st.recursive(
    _SCALARS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_KEYS, inner, max_size=3),
    max_leaves=6,
)
