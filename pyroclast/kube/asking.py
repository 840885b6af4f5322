"""Asks the running scheduler a question, through the API server. See `pyroclast.api.endpoint`."""

import msgspec

from pyroclast.api import names
from pyroclast.api.endpoint import SCHEDULER_ENDPOINTS, SchedulerEndpoint
from pyroclast.api.questions import Answer, Question, Silence, encode
from pyroclast.kube import calls
from pyroclast.kube.blocking import BlockingClient
from pyroclast.kube.errors import ApiError, KubeError, NotFoundError


class NotAllowedError(KubeError):
    """The asker may not read the PodGroups of the namespace that the question is about."""


def ask(client: BlockingClient, question: Question, scheduler: str = "") -> Answer:
    """The answer of this moment, or one whose `silence` says why there is none.

    `scheduler` is the `schedulerName` of the work, if that is known. Raises `NotAllowedError`.
    """
    try:
        try:
            return _ask(client, question, scheduler or names.SCHEDULER_NAME)
        except NotFoundError:
            others = client.list(SCHEDULER_ENDPOINTS)
        if not others:
            return Answer(silence=Silence.NOT_RUNNING)
        if scheduler:
            return Answer(silence=Silence.NOT_SERVED, detail=scheduler)
        return _ask(client, question, others[0].metadata.name)
    except ApiError as error:
        if any(cause.get("field") == "namespace" for cause in error.causes):
            raise NotAllowedError(error.causes[0].get("message", "")) from None
        return _unreachable(_in_brief(error))
    except KubeError:
        return _unreachable("the API server does not answer")


def _ask(client: BlockingClient, question: Question, scheduler: str) -> Answer:
    call = calls.Call(
        "PATCH",
        calls.path(SCHEDULER_ENDPOINTS, "", scheduler, "status"),
        {"status": {"question": encode(question).decode(), "answer": None}},
        {"dryRun": "All"},
        "application/merge-patch+json",
    )
    text = msgspec.json.decode(client.send(call), type=SchedulerEndpoint).status.answer
    if not text:
        return _unreachable("Pyroclast's webhook, which passes questions on, is not installed")
    try:
        return msgspec.json.decode(text, type=Answer)
    except msgspec.DecodeError:
        return _unreachable("its answer cannot be read; it may be of another version")


def _in_brief(error: ApiError) -> str:
    if error.code in (403, 404):
        return "this cluster has no SchedulerEndpoint that you may use"
    if "failed calling webhook" in str(error):
        return "Pyroclast's webhook, which passes questions on, does not answer"
    return str(error)


def _unreachable(detail: str) -> Answer:
    return Answer(silence=Silence.UNREACHABLE, detail=detail)
