"""`mt-dist serve` as a real process, on loopback."""

import json
import os
import re
import signal
import socket
import subprocess
from contextlib import contextmanager

import pytest
from helpers import BUNDLE, INT8_BUNDLE, MT_DIST, generate_pairs, run_cli_expecting_error
from loopback_server import (
    JSON,
    MULTIPART,
    PAIR,
    TIMEOUT_SECONDS,
    connect,
    copy_bundle,
    send_request,
    translate,
)

from mt_dist import InputError
from mt_dist.config.serving import ServingConfig
from mt_dist.serving.server import parse_model_argument, serve_models

SOURCES = generate_pairs(200)[0]


@contextmanager
def start_server(*arguments, **environment):
    command = [*MT_DIST, "serve", *map(str, arguments), "--port=0", "--threads=1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env=os.environ | environment, **pipes) as process:
        try:
            line = process.stdout.readline()
            match = re.search(r"http://127\.0\.0\.1:(\d+)$", line)
            assert match, line
            yield process, int(match[1])
        finally:
            process.kill()


def test_options_reach_the_server_and_nothing_is_logged(translator):
    options = "--allowed-hosts=a.example,b.example", "--cors-origins=https://c.example"
    models = BUNDLE, f"small={INT8_BUNDLE}"
    with start_server(*models, *options, MT_DIST_API_KEY="clé") as (process, port):
        headers = {"Host": "b.example", "Origin": "https://c.example"}
        assert send_request(port, "/models", headers=headers)[1] == [
            {"name": name} | PAIR for name in ("bundle", "small")
        ]
        assert send_request(port, "/models", headers={"Host": "c.example"})[0].status == 403
        assert translate(port, SOURCES[0])[0] == 403
        _, body = translate(port, SOURCES[:1], api_key="clé")
        assert body == {"translatedText": translator.translate(SOURCES[:1])}
        assert send_request(port, "/translate", "private", MULTIPART)[0].status == 400
        process.terminate()
        assert process.stdout.read() == ""


def test_sigterm_finishes_accepted_request(translator):
    with start_server(BUNDLE, "--max-queue-characters=1000") as (process, port):
        assert translate(port, SOURCES[0])[0] == 200
        with connect(port) as connection:
            body = json.dumps({"q": SOURCES * 10} | PAIR)
            connection.request("POST", "/translate", body, {"Content-Type": JSON})
            # A probe may overtake the upload. It is too small to fill the queue itself.
            assert any(translate(port, "a")[0] == 429 for _ in range(100))
            process.terminate()
            translations = json.load(connection.getresponse())["translatedText"]
        assert translations == translator.translate(SOURCES) * 10
        assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM


def test_sigterm_does_not_wait_for_a_client_that_does_not_read():
    request = b"GET /static/swagger-ui-bundle.js HTTP/1.1\r\nHost: localhost\r\n\r\n"
    with start_server(BUNDLE, "--shutdown-timeout=1") as (process, port), socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        client.connect(("127.0.0.1", port))
        client.sendall(request * 100)
        # These round trips give the server the time to fill the socket's buffers.
        assert all(send_request(port, "/health")[0].status == 200 for _ in range(300))
        process.terminate()
        assert process.wait(TIMEOUT_SECONDS) == 128 + signal.SIGTERM
        output = process.stdout.read()
        assert "timeout graceful shutdown exceeded" in output and "Traceback" not in output


def test_model_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=0.1").mkdir()
    assert parse_model_argument("legal=runs/a=b") == ("legal", "runs/a=b")
    for argument, name in [
        ("/private/path/bundle/", "bundle"),
        ("lr=0.1", "lr=0.1"),
        ("runs/lr=0.2", "lr=0.2"),
        (".", tmp_path.name),
        ("hf:owner/model@v2", "hf:owner/model@v2"),
    ]:
        assert parse_model_argument(argument) == (name, argument)


def test_invalid_startup_is_reported(tmp_path):
    french, spanish = str(BUNDLE), str(copy_bundle(tmp_path / "es-en", "es"))
    for models, options, message in [
        ([french, french], {}, "two models named bundle .* NAME=MODEL"),
        ([french], {"api_key": ""}, "is empty"),
        ([french, spanish], {"glossary": {"chat": "cat"}}, "one language pair"),
    ]:
        with pytest.raises(InputError, match=message):
            serve_models(models, ServingConfig(port=0), **options)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert f"127.0.0.1:{port}: " in run_cli_expecting_error("serve", BUNDLE, "--port", port)
