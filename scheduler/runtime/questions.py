"""Takes users' questions to the engine one at a time, and rations the time that they get."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator

import msgspec
from aiohttp import web

from pyroclast.api.questions import MOST_BYTES, Answer, Question, Silence, encode
from scheduler.engine.explain.live import Asked
from scheduler.runtime import metrics
from scheduler.runtime.allowances import Allowances

_DEADLINE = 4.0
_MOST_WAITING = 32
_LEAST_COST = 0.002
"""Seconds charged for each question besides its time in the engine, for reading it and replying."""


class Questions:
    def __init__(self, ask: Callable[[Asked], bool]) -> None:
        """`ask` returns False if there is no engine yet."""
        self._ask = ask
        self._allowances = Allowances()
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def handle(self, request: web.Request) -> web.Response:
        if (request.content_length or 0) > MOST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MOST_BYTES, request.content_length or 0)
        try:
            question = msgspec.json.decode(await request.read(), type=Question)
        except (msgspec.DecodeError, RecursionError) as error:
            raise web.HTTPBadRequest(text=f"not a question: {error}\n") from None
        answer = Answer(at=time.time()) if question.is_empty else await self._answer(question)
        metrics.QUESTIONS.labels(answer.silence or "Answered").inc()
        with self._charged(question.namespace):
            return web.Response(body=encode(answer), content_type="application/json")

    async def _answer(self, question: Question) -> Answer:
        if self._waiting >= _MOST_WAITING or self._delay(question) > _DEADLINE:
            return Answer(silence=Silence.BUSY, detail="too many questions have been asked")
        self._waiting += 1
        try:
            async with asyncio.timeout(_DEADLINE):
                return await self._in_turn(question)
        except TimeoutError:
            return Answer(silence=Silence.BUSY)
        finally:
            self._waiting -= 1

    async def _in_turn(self, question: Question) -> Answer:
        """A namespace that has used up its time waits aside, so that others can go first."""
        while True:
            await asyncio.sleep(self._delay(question))
            async with self._turn:
                if not self._delay(question):
                    return await self._ask_engine(question)

    async def _ask_engine(self, question: Question) -> Answer:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        asked = Asked(
            question,
            reply=answer.set_result,
            is_withdrawn=answer.done,
            stopwatch=lambda for_all: self._charged(None if for_all else question.namespace),
        )
        self._allowances.charge(question.namespace, _LEAST_COST, time.monotonic())
        if not self._ask(asked):
            return Answer(silence=Silence.BUSY, detail="it is starting")
        return await answer

    def _delay(self, question: Question) -> float:
        return self._allowances.delay(question.namespace, time.monotonic())

    @contextlib.contextmanager
    def _charged(self, namespace: str | None) -> Iterator[None]:
        began = time.thread_time()
        yield
        seconds = time.thread_time() - began
        metrics.ANSWERING.inc(seconds)
        self._allowances.charge(namespace, seconds, time.monotonic())
