"""The translation server on a loopback port in this process, and a minimal client for it."""

import http.client
import json
import shutil
import socket
import threading
from contextlib import closing, contextmanager

from helpers import BUNDLE

from mt_dist.config.serving import ServingConfig
from mt_dist.serving.app import create_app
from mt_dist.serving.server import create_server

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=boundary"
PAIR = {"source": "fr", "target": "en"}
TIMEOUT_SECONDS = 60


@contextmanager
def run_server(*translators, api_key=None, listens_on_loopback=True, **options):
    """Yields the port. A translator may be a pair of a name and a translator."""
    config = ServingConfig(**options)
    translators = [x if isinstance(x, tuple) else ("bundle", x) for x in translators]
    server = create_server(create_app(translators, config, api_key, listens_on_loopback), config)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            send_request(port, "/health")
            yield port
        finally:
            server.should_exit = True
            thread.join()


def copy_bundle(directory, source):
    """BUNDLE, relabeled with another source language."""
    manifest = shutil.copytree(BUNDLE, directory) / "manifest.json"
    manifest.write_text(manifest.read_text().replace('"fr"', f'"{source}"'))
    return directory


def connect(port):
    return closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT_SECONDS))


def send_request(port, path, body=None, content_type=JSON, headers=None, method=None):
    """The response, and its body as JSON or as bytes."""
    with connect(port) as connection:
        method = method or ("GET" if body is None else "POST")
        connection.request(method, path, body, {"Content-Type": content_type} | (headers or {}))
        response = connection.getresponse()
        is_json = response.headers["Content-Type"] == JSON
        return response, json.load(response) if is_json else response.read()


def translate(port, q, **fields):
    response, body = send_request(port, "/translate", json.dumps({"q": q} | PAIR | fields))
    return response.status, body


def encode_multipart(fields):
    """Each field is a name and a text, or a name and a pair of a file name and its bytes."""
    body = b""
    for name, value in fields:
        file_name, content = value if isinstance(value, tuple) else (None, value.encode())
        parameters = f'name="{name}"' + (f'; filename="{file_name}"' if file_name else "")
        head = f"--boundary\r\nContent-Disposition: form-data; {parameters}\r\n\r\n"
        body += head.encode() + content + b"\r\n"
    return body + b"--boundary--\r\n"


def upload_file(port, name, content, **fields):
    body = encode_multipart((PAIR | fields | {"file": (name, content)}).items())
    response, body = send_request(port, "/translate_file", body, MULTIPART)
    return response.status, body
