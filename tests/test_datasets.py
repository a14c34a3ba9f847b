import gzip
import hashlib
import io
import threading
import zipfile
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from evenodds.datasets import RECIPES, dataset_files, load_dataset, read_dataset
from evenodds.datasets.publishers import DATA_DIR, FILES, cache_folder, find_file
from evenodds.errors import InputError, PassingError

GRADES = b"sex;G1;G3\nF;12;14\nM;8;9\n"

# Rows, model inputs, groups and favourable labels.
SHAPES = {
    "adult-full": (48_842, 12, 4, 11_687),
    "adult": (32_561, 12, 4, 7841),
    "compas": (7214, 10, 4, 3963),
    "heart": (297, 13, 2, 160),
    "bank": (45_211, 16, 2, 5289),
    "german": (1000, 20, 4, 700),
    "default": (30_000, 23, 4, 23_364),
    "student-por": (649, 32, 2, 549),
    "student-mat": (395, 32, 2, 265),
    "drug": (1885, 12, 2, 847),
    "arrhythmia": (452, 278, 2, 245),
}


def zipped(name, content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr(name, content)
    return archive.getvalue()


@pytest.fixture
def publisher(tmp_path, monkeypatch):
    """A local server in the place of student-mat's publisher."""

    class Handler(BaseHTTPRequestHandler):
        status, body, withheld, requests = 200, zipped("student.zip", zipped("student-mat.csv", GRADES)), 0, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.body) + self.withheld))
            self.end_headers()
            self.wfile.write(self.body)

    monkeypatch.delenv(DATA_DIR, raising=False)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url, sha256 = f"http://127.0.0.1:{server.server_port}/student-mat.csv", hashlib.sha256(GRADES).hexdigest()
        monkeypatch.setitem(FILES, "student-mat.csv", replace(FILES["student-mat.csv"], url=url, sha256=sha256))
        yield Handler
        server.shutdown()


@pytest.mark.parametrize("name", SHAPES)
def test_recipes_give_the_papers_rows_and_labels(name):
    if not all(map(find_file, RECIPES[name].files)):
        pytest.skip(f"{DATA_DIR} does not hold the files of {name}")
    data = load_dataset(name)
    assert (*data.features.shape, len(data.cells.counts), data.cells.labels.sum()) == SHAPES[name]
    assert all(set(data.features[attribute]) == {0, 1} for attribute in data.cells.groups.attributes)


@pytest.mark.parametrize("name", [name for name in FILES if not name.startswith("compas")])
def test_pinned_hashes_match_the_files(name):
    if (path := find_file(name)) is None:
        pytest.skip(f"{DATA_DIR} does not hold {name}")
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    assert hashlib.sha256(content).hexdigest() == FILES[name].sha256


def test_the_table_keeps_raw_sensitive_values_and_the_model_can_go_without_them():
    table = read_dataset("german")
    assert table.notna().all(axis=None)
    assert table.loc[0, ["sex", "age", "purpose", "credit"]].tolist() == ["Male", 67, "radio or television", "good"]
    assert not {"sex", "age", "credit"} & set(load_dataset("german", sensitive_as_features=False).features)


def test_every_recipe_names_its_favourable_outcome():
    assert all(recipe.favorable or set(recipe.label) & set("<=>") for recipe in RECIPES.values())


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'german'"):
        read_dataset("germen")


def test_a_file_is_downloaded_once_from_nested_zips(publisher):
    assert read_dataset("student-mat")["G3"].tolist() == [14, 9]
    assert dataset_files("student-mat") == [cache_folder() / "student-mat.csv"]
    assert publisher.requests == 1


def test_an_unpacked_file_is_downloaded(publisher, monkeypatch):
    publisher.body = GRADES
    monkeypatch.setitem(FILES, "student-mat.csv", replace(FILES["student-mat.csv"], members=()))
    assert dataset_files("student-mat")[0].read_bytes() == GRADES


@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [
        ({"body": zipped("student.zip", zipped("student-mat.csv", GRADES + b"F;1;1"))}, InputError, "SHA-256"),
        ({"body": zipped("other.zip", b"")}, InputError, "does not hold"),
        ({"body": b"<html>Sign in</html>"}, InputError, "does not hold"),
        ({"status": 404}, InputError, "404"),
        ({"status": 503}, PassingError, "503"),
        ({"withheld": 10}, PassingError, "IncompleteRead"),
    ],
)
def test_a_bad_download_is_explained_and_not_kept(publisher, fault, error, words):
    for name, value in fault.items():
        setattr(publisher, name, value)
    with pytest.raises(error, match=f"{words}.*{DATA_DIR}"):
        read_dataset("student-mat")
    assert not list(cache_folder().glob("*"))


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress)])
def test_the_data_folder_comes_before_the_publisher(publisher, tmp_path, monkeypatch, suffix, pack):
    (tmp_path / f"student-mat.csv{suffix}").write_bytes(pack(GRADES))
    monkeypatch.setenv(DATA_DIR, str(tmp_path))
    assert len(read_dataset("student-mat")) == 2
    assert publisher.requests == 0


@pytest.mark.parametrize("content", [b"", b"not gzip", gzip.compress(GRADES)[:-9]])
def test_a_damaged_file_is_named(publisher, tmp_path, monkeypatch, content):
    (tmp_path / "student-mat.csv.gz").write_bytes(content)
    monkeypatch.setenv(DATA_DIR, str(tmp_path))
    with pytest.raises(InputError, match=r"student-mat\.csv\.gz"):
        read_dataset("student-mat")
