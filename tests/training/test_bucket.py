"""Data, work folder and weights on gs://, through the real client libraries and a mock of the storage API."""

import base64
import hashlib
import itertools
import json
import os
import re
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest


class Bucket(BaseHTTPRequestHandler):
    """Flat object names with generations, as in the JSON API. Like the real thing, it has no folders."""

    protocol_version = "HTTP/1.1"
    generations = itertools.count(1)

    def log_message(self, *arguments):
        pass

    def answer(self):
        address = urlsplit(self.path)
        self.query, self.objects = dict(parse_qsl(address.query)), self.server.objects
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        name = unquote(address.path.partition("/o/")[2])
        with self.server.lock:
            if address.path.startswith("/upload/"):
                status, content, headers = self.upload(body)
            elif name:
                status, content, headers = self.one_object(name)
            else:
                status, content, headers = 200, self.listing(), {}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for header, value in {"Content-Length": len(content), "Content-Type": "application/json", **headers}.items():
            self.send_header(header, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = answer

    def description(self, name):
        content, generation = self.objects[name]
        fields = {"kind": "storage#object", "bucket": "bucket", "name": name, "size": str(len(content))}
        digest = base64.b64encode(hashlib.md5(content).digest()).decode()
        return fields | {"generation": generation, "md5Hash": digest, "updated": "2020-01-01T00:00:00.000Z"}

    def listing(self):
        prefix = self.query.get("prefix", "")
        names = sorted(name for name in self.objects if name.startswith(prefix))
        deeper = {name for name in names if "delimiter" in self.query and "/" in name[len(prefix) :]}
        return {
            "kind": "storage#objects",
            "items": [self.description(name) for name in names if name not in deeper],
            "prefixes": sorted({name[: name.index("/", len(prefix)) + 1] for name in deeper}),
        }

    def one_object(self, name):
        if name not in self.objects:
            return 404, {"error": {"code": 404, "message": "No such object"}}, {}
        content, generation = self.objects[name]
        if self.command == "DELETE":
            del self.objects[name]
            return 204, b"", {}
        if self.query.get("alt") != "media":
            return 200, self.description(name), {}
        headers = {"x-goog-generation": generation}
        if self.query.get("ifGenerationNotMatch") == generation:
            return 304, b"", headers
        if not (span := re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))):
            return 200, content, headers
        first, last = int(span[1]), min(int(span[2] or len(content)), len(content) - 1)
        return 206, content[first : last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(content)}"}

    def upload(self, body):
        kind, name = self.query["uploadType"], self.query.get("name")
        if kind == "resumable":  # small files come in one piece
            place = f"http://{self.headers['Host']}{self.path.replace('resumable', 'media')}"
            return 200, {}, {"Location": place}
        if self.query.get("ifGenerationMatch", now := self.objects.get(name, (b"", "0"))[1]) != now:
            return 412, {"error": {"code": 412, "message": "Precondition failed"}}, {}
        self.objects[name] = body, str(next(self.generations))
        return 200, self.description(name), {}


@pytest.fixture
def bucket(monkeypatch):
    """The objects of gs://bucket. Every client in a child process is pointed at it, and asks nobody for credentials."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        server.objects, server.lock = {}, threading.Lock()
        for name in ("STORAGE_EMULATOR_HOST", "TENSORSTORE_GCS_HTTP_URL", "CLOUD_STORAGE_EMULATOR_ENDPOINT"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{server.server_port}")
        for name, value in {
            "NO_GCE_CHECK": "true",
            "GOOGLE_APPLICATION_CREDENTIALS": os.devnull,
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "FSSPEC_GS_TOKEN": "anon",
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "TENSORSTORE_GCS_HTTP_VERSION": "1.1",
        }.items():
            monkeypatch.setenv(name, value)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server.objects
        server.shutdown()


@pytest.mark.slow
def test_two_hosts_train_from_a_bucket_into_a_bucket_and_one_goes_on(bucket, drawn_set, start_hosts, tmp_path):
    for path in drawn_set.rglob("*"):
        if path.is_file():
            bucket[f"set/{path.relative_to(drawn_set)}"] = path.read_bytes(), "1"
    arguments = ["--config=kpvton_keypoints:tiny", "--data=gs://bucket/set", "--workdir=gs://bucket/run"]
    for hosts, steps in ((2, 4), (1, 8)):
        for process in start_hosts([*arguments, f"--config.steps={steps}", "--config.checkpoint_every=2"], hosts):
            assert process.wait(300) == 0, process.log.read_text()
        # As a kill during the next save would leave it.
        bucket[f"run/checkpoints/{steps + 2}/_CHECKPOINT_METADATA"] = b"{}", "1"

    assert "since step 4" in process.log.read_text()
    assert [json.loads(line)["step"] for line in bucket["run/metrics.jsonl"][0].splitlines()] == [0, 2, 4, 5, 6, 8]
    whole = {name.split("/")[2] for name in bucket if re.fullmatch(r"run/checkpoints/\d+/commit_success.txt", name)}
    assert whole == {"6", "8"} and not any(name.startswith("run/checkpoints/2/") for name in bucket)
    assert "run/previews/0000008.png" in bucket and any(name.startswith("run/tensorboard/") for name in bucket)
    load = "from ovton_jax.weights.exported import *; assert load_network('gs://bucket/run/export', 'kpvton_keypoints')"
    subprocess.run([sys.executable, "-c", load], check=True, cwd=tmp_path)
