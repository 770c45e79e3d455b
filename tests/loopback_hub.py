"""A Hugging Face Hub on loopback: the part of its HTTP API that downloads and uploads use."""

import base64
import hashlib
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import yaml

TOKEN = "hf_loopback"
LFS_SUFFIXES = (".bin", ".model", ".onnx")
LICENSES = ("mit", "apache-2.0")
REPOSITORY = r"([^/]+/[^/]+)"


class HubError(Exception):
    """Its arguments are the status and the X-Error-Code header."""


@dataclass
class Repository:
    is_private: bool
    commits: dict = field(default_factory=dict)  # the file contents by name, by commit hash
    refs: dict = field(default_factory=dict)

    def __post_init__(self):
        self.add_commit({".gitattributes": b""})

    def add_commit(self, files, revision="main"):
        """A content of None deletes the file."""
        parent = self.commits.get(self.refs.get(revision), {})
        files = {name: content for name, content in (parent | files).items() if content is not None}
        commit = hashlib.sha1(repr((len(self.commits), files)).encode()).hexdigest()
        self.commits[commit], self.refs[revision] = files, commit
        return commit

    def resolve_revision(self, revision):
        if (commit := self.refs.get(revision, revision)) not in self.commits:
            raise HubError(404, "RevisionNotFound")
        return commit

    def get_files(self, revision="main"):
        return self.commits[self.resolve_revision(revision)]


class LoopbackHub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repositories, self.lfs_objects = {}, {}
        self.requests = []  # as in "GET /path"
        self.failure_status = None  # if set, the status of every response
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        path = urlsplit(self.path).path
        self.server.requests.append(f"{self.command} {path}")
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.is_authorized = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        self.response_headers = {}
        try:
            status, content = 200, self.route_request(path)
        except HubError as error:
            status, content = error.args[0], {"error": error.args[1]}
            self.response_headers["X-Error-Code"] = error.args[1]
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (self.response_headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    do_GET = do_HEAD = do_POST = do_PUT = handle_request

    def log_message(self, *arguments):
        pass

    def route_request(self, path):
        if self.server.failure_status:
            raise HubError(self.server.failure_status, "Failure")
        if self.command == "POST" and path != "/api/validate-yaml" and not self.is_authorized:
            raise HubError(401, "Unauthorized")
        routes = {
            "/api/repos/create": self.create_repository,
            "/api/validate-yaml": self.validate_card,
            f"/api/models/{REPOSITORY}(?:/revision/([^/]+))?": self.describe_repository,
            f"/api/models/{REPOSITORY}/branch/([^/]+)": self.create_branch,
            f"/api/models/{REPOSITORY}/preupload/[^/]+": self.choose_upload_modes,
            f"/api/models/{REPOSITORY}/commit/([^/]+)": self.create_commit,
            rf"/{REPOSITORY}\.git/info/lfs/objects/batch": self.list_lfs_actions,
            "/lfs/(.+)": self.store_lfs_object,
            f"/{REPOSITORY}/resolve/([^/]+)/(.+)": self.read_file,
        }
        for pattern, handler in routes.items():
            if match := re.fullmatch(pattern, path):
                return handler(*(unquote(group) for group in match.groups() if group))
        raise HubError(404, "NotFound")

    def get_repository(self, name):
        repository = self.server.repositories.get(name)
        if repository is None or (repository.is_private and not self.is_authorized):
            raise HubError(404 if self.is_authorized else 401, "RepoNotFound")
        return repository

    def create_repository(self):
        request = json.loads(self.body)
        name = f"{request['organization']}/{request['name']}"
        if name in self.server.repositories:
            raise HubError(409, "Conflict")
        self.server.repositories[name] = Repository(request.get("visibility") == "private")
        return {"url": f"{self.server.url}/{name}"}

    def validate_card(self):
        metadata = yaml.safe_load(json.loads(self.body)["content"].split("---")[1])
        if metadata.get("license", "mit") not in LICENSES:
            raise HubError(400, "UnknownLicense")
        return {}

    def describe_repository(self, name, revision="main"):
        repository = self.get_repository(name)
        return {
            "id": name,
            "sha": repository.resolve_revision(revision),
            "private": repository.is_private,
            "siblings": [{"rfilename": path} for path in repository.get_files(revision)],
        }

    def create_branch(self, name, branch):
        refs = self.get_repository(name).refs
        if branch in refs:
            raise HubError(409, "Conflict")
        refs[branch] = refs["main"]
        return {}

    def choose_upload_modes(self, name):
        paths = [file["path"] for file in json.loads(self.body)["files"]]
        modes = ["lfs" if path.endswith(LFS_SUFFIXES) else "regular" for path in paths]
        return {
            "files": [
                {"path": path, "uploadMode": mode, "shouldIgnore": False}
                for path, mode in zip(paths, modes, strict=True)
            ]
        }

    def list_lfs_actions(self, name):
        return {
            "objects": [
                item | {"actions": {"upload": {"href": f"{self.server.url}/lfs/{item['oid']}"}}}
                for item in json.loads(self.body)["objects"]
            ]
        }

    def store_lfs_object(self, digest):
        self.server.lfs_objects[digest] = self.body
        return {}

    def create_commit(self, name, revision):
        repository, files = self.get_repository(name), {}
        repository.resolve_revision(revision)
        for operation in map(json.loads, self.body.splitlines()):
            value = operation["value"]
            if operation["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif operation["key"] == "lfsFile":
                files[value["path"]] = self.server.lfs_objects[value["oid"]]
        commit = repository.add_commit(files, revision)
        return {"commitOid": commit, "commitUrl": f"{self.server.url}/{name}/commit/{commit}"}

    def read_file(self, name, revision, path):
        repository = self.get_repository(name)
        self.response_headers["X-Repo-Commit"] = repository.resolve_revision(revision)
        if (content := repository.get_files(revision).get(path)) is None:
            raise HubError(404, "EntryNotFound")
        self.response_headers["ETag"] = f'"{hashlib.sha256(content).hexdigest()}"'
        return content
