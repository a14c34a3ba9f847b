"""Web servers and object stores on their bad days, played by a server on loopback."""

import gzip
import threading
import time
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import aiohttp
import fsspec
import pytest

from evenodds.config import Ingest
from evenodds.errors import InputError, PassingError
from evenodds.ingest.stamp import source_stamp
from evenodds.sources import limits, read_table, remote
from tests.servers import free_port

CSV = b"age,sex\n" + b"30,F\n40,M\n" * 50


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        status, body, extra, pause, withheld, seen = 200, CSV, (), 0, 0, None

        def do_HEAD(self):
            Handler.seen = self
            if self.status:  # else the connection is dropped
                self.send_response(self.status)
                for name, value in (("Content-Length", len(self.body)), *self.extra):
                    self.send_header(name, str(value))
                self.end_headers()

        do_CONNECT = do_HEAD

        def do_GET(self):
            self.do_HEAD()
            for start in range(0, len(self.body) - self.withheld, 100) if self.status else ():
                time.sleep(self.pause)
                self.wfile.write(self.body[start : start + 100])

        def log_message(self, *_):
            pass

    for name in ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        Handler.address = f"http://127.0.0.1:{running.server_port}"
        yield Handler
        running.shutdown()


def test_a_transfer_may_take_any_time_while_it_moves(server, monkeypatch):
    monkeypatch.setattr(aiohttp.client, "DEFAULT_TIMEOUT", aiohttp.ClientTimeout(total=0.2))
    server.pause = 0.1
    assert len(read_table(f"{server.address}/a.csv")) == 100
    monkeypatch.setattr(remote, "SILENT_SECONDS", 0.02)
    with pytest.raises(PassingError):
        read_table(f"{server.address}/a.csv")


def test_last_modified_is_a_version_mark(server, tmp_path):
    def stamp(day):
        server.extra = [("Last-Modified", f"{day} Jan 2024 00:00:00 GMT")]
        return source_stamp(Ingest(source=f"{server.address}/a.csv", label="y", sensitive="sex"), tmp_path, tmp_path)

    assert stamp("Mon, 01") == stamp("Mon, 01") != stamp("Tue, 02")


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_content_that_is_compressed_on_the_way_is_read_and_limited(server, monkeypatch, name):
    server.body, server.extra = gzip.compress(CSV), [("Content-Encoding", "gzip")]
    assert len(read_table(f"{server.address}/{name}")) == 100
    monkeypatch.setattr(limits, "MAX_BYTES", len(CSV) - 1)
    with pytest.raises(InputError, match="bytes when unpacked"):
        next(remote.downloads(remote.Location(f"{server.address}/{name}"), whole=True))


def test_https_goes_through_the_proxy(server, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", server.address)
    server.status, target = 502, f"127.0.0.1:{free_port()}"
    with pytest.raises(PassingError):
        read_table(f"https://{target}/a.csv")
    assert (server.seen.command, server.seen.path) == ("CONNECT", target)


def test_a_token_from_the_environment_reaches_the_server(server, monkeypatch):
    monkeypatch.setenv("TOKEN", "s3cr")
    read_table(server.address.replace("//", "//$TOKEN@") + "/a.csv?auth=$TOKEN")
    assert server.seen.path == "/a.csv?auth=s3cr"
    assert server.seen.headers["Authorization"] == "Basic " + b64encode(b"s3cr:").decode()


@pytest.mark.parametrize("source", ["s3://bucket/a.csv", "s3://bucket/*.csv"])
@pytest.mark.parametrize(
    ("status", "kind"), [(503, PassingError), (500, PassingError), (None, PassingError), (403, InputError)]
)
def test_only_a_passing_fault_of_s3_is_tried_again(s3, source, status, kind):
    s3.status, s3.body = status, b""
    with pytest.raises(kind):
        read_table(source)


def test_a_download_from_s3_that_breaks_off_is_tried_again(s3):
    assert len(read_table("s3://bucket/a.csv")) == 100
    s3.withheld = 200
    with pytest.raises(PassingError):
        read_table("s3://bucket/a.csv")


@pytest.fixture
def s3(server, monkeypatch):
    s3fs = pytest.importorskip("s3fs")
    monkeypatch.setattr(s3fs.S3FileSystem, "retries", 1)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    once = {"retries": {"total_max_attempts": 1}}
    options = {"endpoint_url": server.address, "key": "test", "secret": "test", "config_kwargs": once}
    monkeypatch.setitem(fsspec.config.conf, "s3", options | {"client_kwargs": {"region_name": "us-east-1"}})
    return server
