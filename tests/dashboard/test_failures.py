"""What a viewer is told of a failed call."""

import pytest

from dashboard import failures
from pyroclast.kube.errors import ApiError, UnreachableError

HOOK = 'failed calling webhook "jobs.example": Post "https://hook/": x509: certificate has expired'


def refusal(code, message):
    return ApiError(code, "", message, {})


@pytest.mark.parametrize(
    ("error", "words", "unsure"),
    [
        (UnreachableError("[SSL: UNEXPECTED_EOF_WHILE_READING]"), "server does not answer.", True),
        (refusal(503, "<h1>No healthy upstream</h1>"), "server is not ready.", True),
        (refusal(500, HOOK), "cannot reach the admission webhook jobs.example.", False),
        (refusal(500, "etcdserver: request is too large"), "request is too large", True),
        (refusal(422, 'spec.image: "https://a" is invalid'), '"https://a" is invalid', False),
    ],
)
def test_the_networks_words_are_replaced_and_others_are_kept(error, words, unsure):
    assert failures.in_words(error).endswith(words)
    assert failures.may_have_happened(error) == unsure
