"""Suggesting what a user meant by a word that is not known."""

import difflib
import heapq
from collections.abc import Callable, Iterable
from itertools import pairwise

_LONGEST_WORD = 80
_SHORTLIST = 10


def did_you_mean(word: str, known: Iterable[str], show: Callable[[str], str] = str) -> str:
    """The end of a message, such as `; did you mean gang?`, or nothing if no word is close.

    Case is ignored. `show` writes the suggestion, for example in quotes.
    """
    by_lower = {each.lower(): each for each in known}
    word = word[:_LONGEST_WORD].lower()
    # difflib is slow on hundreds of words, so shortlist them first by their pairs of letters.
    pairs = set(pairwise(word))
    shortlist = heapq.nsmallest(_SHORTLIST, by_lower, key=lambda k: len(pairs ^ set(pairwise(k))))
    closest = difflib.get_close_matches(word, shortlist, n=1)
    return f"; did you mean {show(by_lower[closest[0]])}?" if closest else ""
