"""The server's size limits, its fairness between requests, and its Host and Origin checks."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest
from helpers import BUNDLE
from loopback_server import (
    FORM,
    PAIR,
    TIMEOUT_SECONDS,
    connect,
    run_server,
    send_request,
    translate,
    upload_file,
)

from mt_dist import InputError, Translator
from mt_dist.config.serving import ServingConfig
from mt_dist.serving import parsing, responses

FORM_BODY = urlencode(PAIR | {"q": "le chat"})
PARTNER = "https://partner.example"


class BlockingTranslator(Translator):
    """Blocks in `translate_units` until `released` is set."""

    def __init__(self):
        super().__init__(BUNDLE, threads=1)
        self.entered, self.released = threading.Event(), threading.Event()

    def translate_units(self, units, **options):
        self.entered.set()
        self.released.wait(2 * TIMEOUT_SECONDS)
        return units


@pytest.fixture(scope="module")
def port(translator):
    with run_server(translator) as port:
        yield port


@pytest.fixture(scope="module")
def configured_port(translator):
    with run_server(translator, allowed_hosts=("MT.example",), cors_origins=(PARTNER,)) as port:
        yield port


def post_form(port, **headers):
    headers = {name.replace("_", "-"): x.format(port=port) for name, x in headers.items()}
    return send_request(port, "/translate", FORM_BODY, FORM, headers)[0]


def start_upload(connection, content_length):
    connection.putrequest("POST", "/translate")
    connection.putheader("Content-Length", content_length)
    connection.endheaders(b"q=")


def test_endless_header_is_rejected_early(port):
    sent_megabytes = 0
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\nX-Padding: ")
        with suppress(ConnectionError):
            while sent_megabytes < 100:
                connection.sendall(b"a" * 10**6)
                sent_megabytes += 1
    assert sent_megabytes < 50  # the kernel's buffers take the first few
    assert post_form(port, X_Padding="a" * 60_000).status == 200


def test_declared_size_is_rejected_before_the_body_arrives(port):
    with connect(port) as connection:
        start_upload(connection, 10**10)
        response = connection.getresponse()
        assert response.status == 413 and "250,000 bytes" in json.load(response)["error"]


def test_client_that_is_still_sending_gets_the_413(port):
    with pytest.raises(HTTPError, match="413"):  # urllib sends `Connection: close`
        urlopen(f"http://127.0.0.1:{port}/translate", b"a" * 20_000_000, TIMEOUT_SECONDS)


def test_stalled_upload_times_out(port, monkeypatch):
    monkeypatch.setattr(parsing, "BODY_TIMEOUT_SECONDS", 0.01)
    with connect(port) as connection:
        start_upload(connection, 100)
        assert connection.getresponse().status == 408


@pytest.mark.parametrize(
    "page", ["<p>le chat</p>" * 15_000, "le chat " * 26_000], ids=["paragraphs", "one-paragraph"]
)
def test_short_request_does_not_wait_for_a_long_page(page):
    translator = BlockingTranslator()
    with run_server(translator) as port, ThreadPoolExecutor() as pool:
        try:
            long_request = pool.submit(translate, port, page, format="html")
            assert translator.entered.wait(TIMEOUT_SECONDS)
            assert translate(port, "le chat")[0] == 200 and not long_request.done()
        finally:
            translator.released.set()
        assert long_request.result() == (200, {"translatedText": page})


def test_full_queue_gets_429_and_files_have_their_own():
    translator, page = BlockingTranslator(), "<p>le chat</p>" * 10
    with run_server(translator, max_queue_characters=100) as port, ThreadPoolExecutor() as pool:
        try:
            pending = [pool.submit(upload_file, port, "a.html", page.encode())]
            assert translator.entered.wait(TIMEOUT_SECONDS)
            assert upload_file(port, "a.txt", b"le chat")[0] == 429
            assert post_form(port).status == 200
            translator.entered.clear()
            pending.append(pool.submit(translate, port, page, format="html"))
            assert translator.entered.wait(TIMEOUT_SECONDS)
            response = post_form(port)
            assert (response.status, response.headers["Retry-After"]) == (429, "1")
        finally:
            translator.released.set()
        assert [future.result()[0] for future in pending] == [200, 200]
        assert post_form(port).status == 200


def test_failure_is_logged_without_the_text(port, translator, monkeypatch):
    def fail(lines, **options):
        raise ValueError(lines)

    messages = []
    monkeypatch.setattr(translator, "translate", fail)
    monkeypatch.setattr(responses.logger, "error", messages.append)
    status, body = translate(port, "confidentiel")
    assert status == 500 and "ValueError" in messages[0]
    assert "confidentiel" not in messages[0] + body["error"]


@pytest.mark.parametrize(
    ("headers", "default_status", "configured_status"),
    [
        ({"Host": "localhost:8080"}, 200, 200),
        ({"Host": "[::1]:{port}"}, 200, 200),
        ({"Host": "mt.example"}, 403, 200),
        ({"Host": "other.example", "Origin": "http://other.example"}, 403, 403),
        ({"Host": "localhost.other.example"}, 403, 403),
        ({"Host": "127.0.0.1.other.example"}, 403, 403),
        ({"Host": "[unclosed"}, 403, 403),
        ({"Origin": "http://127.0.0.1:{port}"}, 200, 200),
        ({"Origin": "https://proxy.example", "Sec_Fetch_Site": "same-origin"}, 200, 200),
        ({"Origin": "http://127.0.0.1:1", "Sec_Fetch_Site": "same-site"}, 403, 403),
        ({"Origin": "null"}, 403, 403),
        ({"Origin": PARTNER}, 403, 200),
        ({"Origin": f"{PARTNER}.other.example"}, 403, 403),
    ],
)
def test_only_own_or_listed_hosts_and_origins_are_accepted(
    port, configured_port, headers, default_status, configured_status
):
    assert post_form(port, **headers).status == default_status
    assert post_form(configured_port, **headers).status == configured_status


def test_server_for_other_machines_accepts_any_host_but_no_other_origin(translator):
    with run_server(translator, listens_on_loopback=False) as port:
        assert post_form(port, Host="mt.example").status == 200
        assert post_form(port, Host="mt.example", Origin=PARTNER).status == 403


def test_listed_origin_gets_cors_headers(configured_port):
    headers = {"Origin": PARTNER}
    preflight = headers | {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "content-type",
    }
    for (response, _), status in [
        (send_request(configured_port, "/translate", headers=preflight, method="OPTIONS"), 200),
        (send_request(configured_port, "/translate", "{}", headers=headers), 400),
        (send_request(configured_port, "/languages", headers=headers), 200),
    ]:
        assert (response.status, response.headers["Access-Control-Allow-Origin"]) == (
            status,
            PARTNER,
        )
    assert not send_request(configured_port, "/languages")[0].headers["Access-Control-Allow-Origin"]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cors_origins", "partner.example"),
        ("cors_origins", f"{PARTNER}/"),
        ("allowed_hosts", PARTNER),
        ("allowed_hosts", "mt.example:443"),
    ],
)
def test_entry_that_could_never_match_is_rejected(name, value):
    with pytest.raises(InputError, match=f"{name} must list"):
        ServingConfig(**{name: (value,)})
