"""Downloads, from a server on loopback."""

import hashlib
import io
import shutil
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from neurosim.io import bundled, datasets


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.requests += 1


@pytest.fixture
def published(tmp_path, monkeypatch):
    """Serves a set packed as Caltech-101 is, in the place of all the known ones."""
    site, packed = tmp_path / "site", tmp_path / "packed" / "caltech-101"
    packed.mkdir(parents=True)
    with tarfile.open(packed / "101_ObjectCategories.tar.gz", "w:gz") as archive:
        for number, path in enumerate(sorted(bundled.PHOTOGRAPHS.iterdir())):
            archive.add(path, f"101_ObjectCategories/{'ab'[number % 2]}/{path.name}")
    shutil.make_archive(site / "set", "zip", packed.parent)
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=site))
    server.requests, server.site, server.url = 0, site, f"http://127.0.0.1:{server.server_port}"
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    real = datasets.known()

    def offer(name, file):
        own = {"url": f"{server.url}/{file}", "sha256": hashlib.sha256((site / file).read_bytes()).hexdigest()}
        known = {name: real[name].model_copy(update=own), "animals": real["animals"]}
        monkeypatch.setattr(datasets, "known", lambda: known)

    server.offer = offer
    offer("caltech101", "set.zip")
    monkeypatch.setenv("NEUROSIM_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield server
    server.shutdown()
    server.server_close()


def test_a_set_is_fetched_once_and_its_protocol_finds_it(published, cli):
    run = "run", "caltech101", "-o", "out.h5", "--model", "standard-small", "--set", "train=3", "--set", "splits=2"
    assert "neurosim fetch caltech101" in cli(*run, fails=True)
    folder = cli("fetch", "Caltech101").strip()
    assert cli("fetch", "caltech101").strip() == folder
    assert published.requests == 1
    assert '"classes": 2' in cli(*run, "--json")


def test_a_wrong_or_missing_file_leaves_nothing(published, cli, tmp_path):
    (published.site / "other.zip").write_bytes(b"not the set")
    assert "checksum" in cli("fetch", "caltech101", "-o", "sets/a", "--url", f"{published.url}/other.zip", fails=True)
    assert "not found" in cli("fetch", "caltech101", "-o", "sets/a", "--url", f"{published.url}/no", fails=True).lower()
    assert not list((tmp_path / "sets").iterdir())


def test_a_folder_in_use_is_spared(published, cli, tmp_path):
    (tmp_path / "mine").mkdir()
    (notes := tmp_path / "mine" / "notes.txt").write_text("mine")
    assert "holds something else" in cli("fetch", "caltech101", "-o", "mine", fails=True)
    notes.unlink()
    cli("fetch", "caltech101", "-o", "mine")
    assert len(list((tmp_path / "mine").rglob("*.png"))) == 8


def test_an_archive_cannot_write_outside_its_folder(published, cli, tmp_path):
    with tarfile.open(published.site / "cars.tar.gz", "w:gz") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())
    published.offer("uiuc-cars", "cars.tar.gz")
    assert "cannot be unpacked" in cli("fetch", "uiuc-cars", "-o", "sets/cars", fails=True)
    assert not list(tmp_path.rglob("escaped"))


def test_sets_without_an_address_say_what_to_give(published, cli):
    assert "no address is known" in cli("fetch", "animals", fails=True)
    assert "targets and distractors" in cli("run", "animal-task", "-o", "out.h5", fails=True)
    assert "Did you mean caltech101?" in cli("fetch", "caltech-101", fails=True)
    assert not published.requests
