"""Against a local server that follows figshare's documented API."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlparse

import numpy as np
import pytest

from eegdx.core.errors import UserError
from eegdx.data import download
from eegdx.data.download import download_mumtaz

NAMES = ["H S1 EC.edf", "H S15 EO.edf", "MDD S1  EC.edf", "H S15 EO.edf", "MDD S2 EC.edf"]
SIZE = 200_000


class Figshare(BaseHTTPRequestHandler):
    def do_GET(self):
        url, server = urlparse(self.path), self.server
        if url.path == "/v2/articles/4244171/files":
            query = {key: int(values[0]) for key, values in parse_qs(url.query).items()}
            size, page = min(query.get("page_size", 10), 2), query.get("page", 1)
            return self.send(
                server.status, server.page or json.dumps(server.files[(page - 1) * size : page * size]).encode()
            )
        number = int(url.path.split("/")[-1])
        if url.path.startswith(server.stalling):
            return self.send(202, b"")
        if url.path.startswith(("/files/", "/v2/file/download/")):
            return self.send(302, b"", Location=f"/storage/{number}")
        server.fetched.append((number, self.headers["Range"]))
        start = int(self.headers["Range"][6:-1]) if server.ranges and self.headers["Range"] else 0
        cut = server.cut.get(number)
        if cut and server.stuck:
            cut = max(cut - start, 0)
        return self.send(206 if start else 200, server.content[number][start:], cut)

    def send(self, status, body, cut=None, **headers):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "_FIRST_PAUSE", 0)
    with HTTPServer(("127.0.0.1", 0), Figshare) as server:
        address = f"http://127.0.0.1:{server.server_port}"
        server.api, server.status, server.page, server.ranges = f"{address}/v2", 200, None, True
        server.fetched, server.cut, server.stalling = [], {}, ()
        server.stuck = False
        server.content = [np.random.default_rng(number).bytes(SIZE) for number in range(len(NAMES))]
        server.files = [
            {"id": number, "name": name, "size": SIZE, "is_link_only": False, "supplied_md5": ""}
            | {"download_url": f"{address}/files/{number}", "computed_md5": hashlib.md5(content).hexdigest()}
            for number, (name, content) in enumerate(zip(NAMES, server.content, strict=True))
        ]
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def assert_complete(folder, server):
    names = ["H S1 EC.edf", "1_H S15 EO.edf", "MDD S1  EC.edf", "3_H S15 EO.edf", "MDD S2 EC.edf"]
    assert {path.name for path in folder.iterdir()} - {".lock"} == {*names, "CREDIT.txt"}
    assert [(folder / name).read_bytes() for name in names] == server.content


def test_all_pages_are_fetched_once_and_are_a_cohort(server, tmp_path, read):
    for _ in range(2):
        assert_complete(download_mumtaz(tmp_path / "m", server.api), server)
    assert len(server.fetched) == 5
    assert read(tmp_path / "m").labels.to_dict() == {"H S1": 0, "MDD S1": 1, "MDD S2": 1}


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_goes_on_inside_the_file(ranges, server, tmp_path, read):
    server.cut, server.ranges, server.stuck = {4: 150_000}, ranges, True
    with pytest.raises(UserError, match="Run the same command"):
        download_mumtaz(tmp_path, server.api)
    with pytest.raises(UserError, match="download is unfinished"):
        read(tmp_path)
    server.cut, server.fetched = {}, []
    assert_complete(download_mumtaz(tmp_path, server.api), server)
    [(number, asked)] = server.fetched
    assert (number, 100_000 < int(asked[6:-1]) <= 150_000) == (4, True)


def test_a_connection_that_keeps_dropping_is_tried_again(server, tmp_path):
    server.cut = {0: 70_000}
    assert_complete(download_mumtaz(tmp_path, server.api), server)


def test_an_empty_202_leads_to_the_apis_own_address_and_is_no_wrong_checksum(server, tmp_path):
    server.stalling = ("/files/", "/v2/file/")
    with pytest.raises(UserError, match=r"status 202\), but sent no file"):
        download_mumtaz(tmp_path, server.api)
    server.stalling = ("/files/",)
    assert_complete(download_mumtaz(tmp_path, server.api), server)


def test_a_wrong_checksum_is_not_kept(server, tmp_path):
    right, server.content[0] = server.content[0], bytes(SIZE)
    with pytest.raises(UserError, match=r"H S1 EC\.edf arrived with a wrong checksum"):
        download_mumtaz(tmp_path, server.api)
    assert not list(tmp_path.glob("*.edf"))
    server.content[0] = right
    assert_complete(download_mumtaz(tmp_path, server.api), server)


def test_a_file_that_the_user_changed_is_not_overwritten(server, tmp_path):
    (tmp_path / NAMES[0]).write_bytes(b"mine")
    with pytest.raises(UserError, match="differs from the publisher's"):
        download_mumtaz(tmp_path, server.api)
    assert (tmp_path / NAMES[0]).read_bytes() == b"mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"status": 503}, "status 503"),
        ({"page": b"<html>Sign in to this network</html>"}, "did not answer with figshare's list"),
        ({"page": b'{"message": "no"}'}, "did not answer with figshare's list"),
        ({"files": []}, "lists no files"),
    ],
)
def test_a_bad_answer_is_named(change, message, server, tmp_path):
    vars(server).update(change)
    with pytest.raises(UserError, match=message):
        download_mumtaz(tmp_path, server.api)


def test_a_name_cannot_leave_the_folder(server, tmp_path):
    server.files[0]["name"] = "../outside.edf"
    with pytest.raises(UserError, match="plain name"):
        download_mumtaz(tmp_path / "m", server.api)
    assert not list(tmp_path.iterdir())
