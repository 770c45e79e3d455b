"""`mt-dist serve` against `Translator`: throughput and latency, or memory under overload.

python -m benchmarks.serving europarl-fr-en test.fr
python -m benchmarks.serving europarl-fr-en test.fr --overload-seconds 60
"""

import argparse
import asyncio
import html
import itertools
import json
import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import numpy as np
import psutil
import uvloop

from benchmarks.measure import MT_DIST, print_table
from mt_dist import Translator
from mt_dist.text.lines import batch_by_size, read_lines

SAMPLE_LINES = 200  # for each client, at most
PAGE_CHARACTERS = 200_000
OVERLOAD_CLIENT_COUNT, OVERLOAD_REQUEST_LINES = 512, 20


class Client:
    """One keep-alive connection. An HTTP library would take more CPU time than the server."""

    def __init__(self, reader, writer, languages: tuple[str, str]) -> None:
        self._reader, self._writer = reader, writer
        self._fields = dict(zip(("source", "target"), languages, strict=True))

    async def translate(
        self, q: str | list[str], **fields: str
    ) -> tuple[int, str | list[str] | None]:
        body = json.dumps({"q": q, **self._fields, **fields}, ensure_ascii=False).encode()
        self._writer.write(
            b"POST /translate HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        body = await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        return int(head.split()[1]), json.loads(body).get("translatedText")


class Benchmark:
    def __init__(self, translator: Translator, lines: list[str], port: int) -> None:
        self.translator, self.lines, self.port = translator, lines, port
        self.expected = translator.translate(lines)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Client]:
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        try:
            yield Client(reader, writer, self.translator.backend.languages)
        finally:
            writer.close()

    async def time_requests(self, indices: Iterator[int]) -> list[float]:
        """One client, which sends a line as soon as it has the previous translation."""
        latencies = []
        async with self.connect() as client:
            for index in indices:
                start = time.perf_counter()
                response = await client.translate(self.lines[index])
                latencies.append(time.perf_counter() - start)
                assert response == (200, self.expected[index]), f"line {index + 1}: {response}"
        return latencies

    async def measure_clients(self, client_count: int) -> list[float]:
        """Lines per second, and the p50 and p99 latency in milliseconds."""
        line_count = min(len(self.lines), SAMPLE_LINES * client_count)
        indices, start = iter(range(line_count)), time.perf_counter()
        results = await asyncio.gather(*(self.time_requests(indices) for _ in range(client_count)))
        rate = line_count / (time.perf_counter() - start)
        return [rate, *np.percentile(np.concatenate(results), [50, 99]) * 1000]

    def time_translator(self, lines: list[str], cores: list[int]) -> float:
        with pin_to_cores(cores):
            start = time.perf_counter()
            self.translator.translate(lines)
            return time.perf_counter() - start

    async def report_speed(self, cores: list[int], round_count: int) -> None:
        """The server and `translate` alternate, because the speed of a shared machine drifts."""
        rounds = []
        for _ in range(round_count):
            baseline = len(self.lines) / self.time_translator(self.lines, cores)
            rounds.append(await self.measure_clients(64))
            ratio = rounds[-1][0] / baseline
            print(f"64 clients reach {ratio:.0%} of translate's {baseline:,.0f} lines per second")

        overheads = []
        for index, line in enumerate(self.lines[:SAMPLE_LINES]):
            (latency,) = await self.time_requests(iter([index]))
            overheads.append(latency - self.time_translator([line], cores))
        p50, p99 = np.percentile(overheads, [50, 99]) * 1000
        print(f"A lone request adds {p50:.2f} ms (p50) and {p99:.2f} ms (p99) to translate")

        results = {count: await self.measure_clients(count) for count in (1, 8)}
        results[64] = np.median(rounds, axis=0)
        rows = [[count, *(f"{x:,.0f}" for x in values)] for count, values in results.items()]
        print_table(["Clients", "Lines per second", "p50, ms", "p99, ms"], rows)
        await self.report_latency_during_page()

    async def report_latency_during_page(self) -> None:
        """One client sends single lines for as long as another waits for a large HTML page."""
        paragraphs = (f"<p>{html.escape(x, quote=False)}</p>" for x in itertools.cycle(self.lines))
        page = "".join(next(batch_by_size(paragraphs, len, PAGE_CHARACTERS, PAGE_CHARACTERS)))
        async with self.connect() as client:
            start = time.perf_counter()
            page_request = asyncio.create_task(client.translate(page, format="html"))
            indices = itertools.cycle(range(len(self.lines)))
            latencies = await self.time_requests(
                itertools.takewhile(lambda _: not page_request.done(), indices)
            )
            page_seconds = time.perf_counter() - start
            assert page_request.result()[0] == 200
        p50, p99 = np.percentile(latencies, [50, 99]) * 1000
        print(
            f"A page of {len(page.encode()) / 1000:.0f} KB takes {page_seconds:.1f} s. "
            f"Meanwhile, a lone request takes {p50:.0f} ms (p50) and {p99:.0f} ms (p99)"
        )

    async def report_overload(self, server: psutil.Process, seconds: int) -> None:
        """Offer more text than the queue holds. A dropped connection raises an exception."""
        counts: Counter[str] = Counter()
        starts = itertools.cycle(range(0, len(self.lines), OVERLOAD_REQUEST_LINES))
        finished = asyncio.Event()

        async def send_requests() -> None:
            while not finished.is_set():
                rows = slice(start := next(starts), start + OVERLOAD_REQUEST_LINES)
                counts["sent"] += 1
                async with self.connect() as client:
                    status, texts = await client.translate(self.lines[rows])
                if status == 429:
                    counts["rejected with 429"] += 1
                    await asyncio.sleep(1)  # Retry-After
                else:
                    counts["correct" if texts == self.expected[rows] else "failed"] += 1

        clients = asyncio.gather(*(send_requests() for _ in range(OVERLOAD_CLIENT_COUNT)))
        for second in range(1, seconds + 1):
            await asyncio.sleep(1)
            if second % max(1, seconds // 4) == 0:
                print(f"{second} s: {server.memory_info().rss / 1e6:.1f} MB", flush=True)
        finished.set()
        await clients
        print(dict(counts))


@contextmanager
def pin_to_cores(cores: list[int]) -> Iterator[None]:
    previous_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, previous_cores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model")
    parser.add_argument("input", type=Path, help="source sentences, one for each line")
    parser.add_argument("--threads", type=int, default=1, help="and cores, of the server")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--overload-seconds", type=int)
    arguments = parser.parse_args()

    cores = sorted(os.sched_getaffinity(0))
    server_cores, client_cores = cores[: arguments.threads], cores[arguments.threads :] or cores
    command = [*MT_DIST, "serve", arguments.model, "--port=0", f"--threads={arguments.threads}"]
    with pin_to_cores(server_cores):
        server = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    try:
        port = int(server.stdout.readline().rpartition(":")[2])
        translator = Translator(arguments.model, threads=arguments.threads)
        benchmark = Benchmark(translator, list(read_lines(arguments.input)), port)
        with pin_to_cores(client_cores):
            if arguments.overload_seconds:
                uvloop.run(benchmark.report_overload(server, arguments.overload_seconds))
            else:
                uvloop.run(benchmark.report_speed(server_cores, arguments.rounds))
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    main()
