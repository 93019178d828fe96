"""The download path, against a server on loopback."""

import io
import json
import threading
import zipfile
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from sklearn.datasets import _twenty_newsgroups

from bayestext import datasets
from booktools import corpora

buffer = io.BytesIO()
with zipfile.ZipFile(buffer, "w") as archive:
    archive.writestr("data.csv", "userId,Title,Cat1,Cat2,Cat3\nu1,NA,a,b,c\nu2,,a,b,c\n")
    archive.writestr("junk", "")
ARCHIVE = buffer.getvalue()


@pytest.fixture
def server(tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        body, status, requests = ARCHIVE, 200, 0

        def do_GET(self):
            Handler.requests += 1
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(ARCHIVE)))
            self.end_headers()
            self.wfile.write(self.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01], daemon=True).start()
        Handler.url = url = f"http://127.0.0.1:{http.server_port}/file"
        for name in ("BAYESTEXT_DATA", "BOOK_REQUIRE_PRIMARY"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setattr(datasets.pooch, "os_cache", lambda name: tmp_path / "cache")
        for name in ("_AMAZON_URL", "_CEBAB_URL", "_CLINC_URL", "_DOMAINS_URL"):
            monkeypatch.setattr(datasets, name, url)
        monkeypatch.setattr(datasets, "_AMAZON_SHA256", sha256(ARCHIVE).hexdigest())
        monkeypatch.setattr(
            _twenty_newsgroups, "ARCHIVE", _twenty_newsgroups.ARCHIVE._replace(url=url)
        )
        monkeypatch.setattr(corpora, "newsgroup_table", lambda subset: None)
        yield Handler
        http.shutdown()


def test_downloads_once(server):
    assert datasets.load_amazon().to_numpy().tolist() == [["NA", "a", "b", "c"]]
    datasets.load_amazon()
    assert server.requests == 1


def test_nlupp_is_downloaded_once_into_its_own_folder(server, tmp_path, monkeypatch):
    server.body = raw = b'[{"text": "hi", "intents": ["greet"]}, {"text": "6 pm"}]'.ljust(
        len(ARCHIVE)
    )
    tags = {"greet": ["general"], "spa": ["hotels"]}
    tags = {tag: {"description": f"{tag}?", "domain": domain} for tag, domain in tags.items()}
    (tmp_path / "nlupp").mkdir()
    (ontology := tmp_path / "nlupp/ontology.json").write_text(json.dumps({"intents": tags}))
    sums = dict.fromkeys(datasets._NLUPP_SHA256, sha256(raw).hexdigest())
    sums["ontology"] = sha256(ontology.read_bytes()).hexdigest()
    monkeypatch.setenv("BAYESTEXT_DATA", str(tmp_path))
    monkeypatch.setattr(datasets, "_NLUPP_SHA256", sums)
    monkeypatch.setattr(datasets, "_NLUPP_FOLDER", server.url)
    datasets.load_nlupp()
    requests, descriptions = datasets.load_nlupp()
    assert requests.tail(2).to_numpy().tolist() == [["hi", ["greet"], 19], ["6 pm", [], 19]]
    assert descriptions == {"greet": "greet?"} and server.requests == 20
    assert (tmp_path / "cache/nlupp/fold7.json").is_file()


def test_a_local_copy_is_used_and_checked(server, tmp_path, monkeypatch):
    monkeypatch.setenv("BAYESTEXT_DATA", str(tmp_path))
    (tmp_path / "amazon-products.csv.zip").write_bytes(ARCHIVE)
    assert len(datasets.load_amazon()) == 1
    (tmp_path / "amazon-products.csv.zip").write_bytes(ARCHIVE[:50])
    with pytest.raises(OSError, match="wrong checksum"):
        datasets.load_amazon()
    assert server.requests == 0


@pytest.mark.parametrize(
    "load",
    [datasets.load_amazon, datasets.load_cebab, datasets.load_clinc, datasets.load_newsgroups],
)
@pytest.mark.parametrize("body", [ARCHIVE[:50], ARCHIVE[::-1]], ids=["cut short", "corrupt"])
def test_a_bad_download_names_the_way_out_and_is_not_kept(server, tmp_path, load, body):
    server.body = body
    with pytest.raises(OSError, match=r"(?s)from http.*BAYESTEXT_DATA"):
        load()
    assert not [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_only_the_build_falls_back_and_ci_refuses_to(server, monkeypatch, tmp_path):
    server.status, chapter = 403, tmp_path / "chapter.md"
    chapter.write_text("```{code-cell}\nload_newsgroups(), load_amazon(), load_cebab()\n```\n")
    assert list(corpora.choose([chapter]).values()) == ["stand-in", "stand-in", "missing"]
    with pytest.raises(OSError, match=server.url):
        datasets.load_amazon()
    monkeypatch.setenv("BOOK_REQUIRE_PRIMARY", "1")
    with pytest.raises(SystemExit, match="forbids a build without"):
        corpora.choose([chapter])


def test_clinc_has_three_parts_and_out_of_scope_rows_on_request(tmp_path, monkeypatch):
    parts = {part: [[f"{part} text", "timer"]] for part in ("train", "val", "test")}
    parts |= {f"oos_{part}": [[f"odd {part}", "oos"]] for part in parts}
    for name, content in {"CLINC": parts, "DOMAINS": {"utility": ["timer"]}}.items():
        raw = json.dumps(content).encode()
        (tmp_path / getattr(datasets, f"_{name}_FILE")).write_bytes(raw)
        monkeypatch.setattr(datasets, f"_{name}_SHA256", sha256(raw).hexdigest())
    monkeypatch.setenv("BAYESTEXT_DATA", str(tmp_path))
    assert [frame.to_dict("records") for frame in datasets.load_clinc()] == [
        [{"text": f"{part} text", "parent": "utility", "child": "timer"}]
        for part in ("train", "val", "test")
    ]
    test = datasets.load_clinc(out_of_scope=True)[2]
    assert test["text"].tolist() == ["test text", "odd test"]
    assert test[["parent", "child"]].isna().to_numpy().tolist() == [[False] * 2, [True] * 2]


def test_cebab_has_each_raters_vote_and_the_originals_on_request(tmp_path, monkeypatch):
    review = {
        "original_id": "007",
        "is_original": True,
        "review_majority": "2",
        "review_workers": {"w1": "2", "w9": "5"},
        "service_aspect_majority": "Negative",
        "opentable_metadata": {"rating_overall": 1},
    }
    edit = review | {"is_original": False, "review_majority": "no majority"}
    path = tmp_path / datasets._CEBAB_FILE
    with zipfile.ZipFile(path, "w") as archive:
        for part in ("train_exclusive", "train_observational", "dev", "test"):
            reviews = [row | {"description": part} for row in (review, edit)]
            archive.writestr(f"CEBaB-v1.1/{part}.json", json.dumps(reviews))
    monkeypatch.setattr(datasets, "_CEBAB_SHA256", sha256(path.read_bytes()).hexdigest())
    monkeypatch.setenv("BAYESTEXT_DATA", str(tmp_path))
    train, validation, test = datasets.load_cebab()
    assert train.iloc[0].tolist() == ["train_exclusive", 2, {"w1": 2, "w9": 5}, 7, 1, "bad"]
    assert validation["stars"].isna().tolist() == [False, True] and test["text"][0] == "test"
    originals = datasets.load_cebab(originals=True)
    assert [part["text"].tolist() for part in originals] == [
        ["train_observational"],
        ["dev"],
        ["test"],
    ]
