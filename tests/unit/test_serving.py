"""The request batcher."""

import asyncio

from mt_dist.serving import batcher as batcher_module
from mt_dist.serving.batcher import WINDOW_UNITS, QueueFullError, RequestBatcher
from mt_dist.serving.tasks import Task
from mt_dist.text.units import TextUnit


class UpperCaseTranslator:
    beam = 1

    def __init__(self):
        self.calls = []

    def translate(self, lines, glossary):
        self.calls.append(lines)
        if "poison" in lines:
            raise ValueError(lines)
        return [line.upper() for line in lines]


async def translate_lines(batcher, lines):
    results = await batcher.translate(list(map(TextUnit, lines)), Task())
    return [result.ranked[0].text for result in results]


def run_requests(batcher, *requests):
    async def gather_results():
        calls = [translate_lines(batcher, lines) for lines in requests]
        return await asyncio.gather(*calls, return_exceptions=True)

    return asyncio.run(gather_results())


def test_batcher_merges_requests_round_robin(monkeypatch):
    monkeypatch.setattr(batcher_module, "MAX_SHORT_REQUEST_CHARACTERS", 0)  # one queue
    translator, lines = UpperCaseTranslator(), [f"x{index}" for index in range(2 * WINDOW_UNITS)]
    results = run_requests(RequestBatcher(translator, 10**6), lines, ["a"], ["b"])
    assert results == [[line.upper() for line in lines], ["A"], ["B"]]
    assert list(map(len, translator.calls)) == [WINDOW_UNITS, WINDOW_UNITS, 2]
    assert {"a", "b"} < set(translator.calls[0])


def test_batcher_waits_for_the_clients_that_it_has_just_answered(monkeypatch):
    monkeypatch.setattr(batcher_module, "MAX_WAIT_FRACTION", 1e9)
    translator = UpperCaseTranslator()
    batcher = RequestBatcher(translator, 10**6)

    async def run_client(name, delay):
        await translate_lines(batcher, [name])
        await asyncio.sleep(delay)
        await translate_lines(batcher, [name])

    async def run_clients():
        await asyncio.wait_for(asyncio.gather(run_client("a", 0), run_client("b", 0.05)), 10)

    asyncio.run(run_clients())
    assert translator.calls == [["a", "b"], ["a", "b"]]


def test_batcher_fails_only_the_request_that_raises():
    batcher = RequestBatcher(UpperCaseTranslator(), 10**6)
    first, failed, last = run_requests(batcher, ["a"], ["poison"] * 100, ["b"])
    assert (first, type(failed), last) == (["A"], ValueError, ["B"])


def test_batcher_rejects_requests_only_while_the_queue_is_full():
    batcher = RequestBatcher(UpperCaseTranslator(), 100)
    accepted, rejected = run_requests(batcher, [""] * 10, ["a"])
    assert (accepted, type(rejected)) == ([""] * 10, QueueFullError)
    assert run_requests(batcher, ["a"]) == [["A"]]
