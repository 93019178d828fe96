import datetime
import io
import json
import os
import re
import subprocess
import sys

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayestext import TextClassifier, labelling
from bayestext.cli import main
from bayestext.cli._arguments import parse
from tests.tiny_encoder import make_tiny_encoder

WORDS = {
    ("pets", "cats"): "purr whiskers litter",
    ("pets", "dogs"): "bark leash kennel",
    ("sky", "01"): "orbit rocket moon",
}
COLUMNS = ["--text", "Message", "--labels", "Team", "Topic"]


def tickets(sizes, seed):
    rng, rows = np.random.default_rng(seed), []
    for (path, words), size in zip(WORDS.items(), sizes, strict=True):
        for _ in range(size):
            noise = [f"w{number}" for number in rng.integers(40, size=3)]
            rows.append([" ".join([*rng.choice(words.split(), 2), *noise]), *path])
    return pd.DataFrame(rows, columns=["Message", "Team", "Topic"]).rename_axis("ID")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cli")
    tickets([40, 40, 40], 0).to_csv(folder / "train.csv")
    tickets([150, 30, 20], 1).to_csv(folder / "month.csv")
    (folder / "old.csv").write_text("Message\ncafé\n", "cp1252")
    assert main(["train", str(folder / "train.csv"), *COLUMNS, "-o", str(folder / "model")]) == 0
    return folder


@pytest.fixture
def run(folder, capsys, monkeypatch):
    monkeypatch.chdir(folder)

    def run(command, *more):
        capsys.readouterr()
        status = main([*command.split(), *map(str, more)])
        return status, *capsys.readouterr()

    return run


def read(csv):
    return pd.read_csv(io.StringIO(csv), dtype=str, keep_default_na=False)


def test_help_has_an_example_and_imports_no_library():
    script = (
        "import sys; from bayestext.cli import main; main([]); main(['shares', '--help']);"
        "assert not {'numpy', 'pandas', 'sklearn'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.count("bayestext shares model month.csv") == 2


def test_train_scores_distinct_texts_and_says_when_they_are_too_few(run):
    few = tickets([4, 4, 4], 2)
    pd.concat([few] * 10).to_csv("few.csv")
    status, out, _ = run("train few.csv -o few", *COLUMNS)
    assert status == 0 and "of 12 held-out texts" in out and "too few rows to judge" in out
    assert re.search(r"guessing +0\.333 \(-0\.\d+\s±\s0\.\d+\) +1\.099", out)


def test_check_finds_a_flipped_label(run):
    table = tickets([40, 40, 40], 0)
    table.loc[5, "Topic"] = "dogs"
    table.to_csv("flipped.csv")
    status, out, _ = run("check flipped.csv -n 1", *COLUMNS)
    assert status == 0 and "115 of 116" in out and "too few" not in out
    assert re.search(r"Row 7: .*\n  is labelled pets / dogs .* looks like pets / cats", out)


def test_predict_keeps_every_row_and_column_as_typed(run, folder, monkeypatch):
    monkeypatch.setattr(labelling, "BLOCK", 2)
    rows = [
        "id,message,,id",
        "007, Purr purr ,-5.0E+01,NA",
        "008,,+44 20,",
        ",,,",
        '9,"orbit\nmoon",,',
    ]
    (folder / "new.csv").write_text("\n".join([*rows, "1e3,bark leash,=1+1,\n\n"]))
    status, out, err = run("predict model new.csv")
    assert status == 0 and "1 cell(s) got a leading apostrophe" in err
    assert all(f"\n{row}," in f"\n{out}" for row in [*rows, "1e3,bark leash,'=1+1,"])
    table = read(out)
    assert table["predicted Team"].tolist() == ["pets", "", "", "sky", "pets"]
    assert table["predicted Topic"].tolist() == ["cats", "", "", "01", "dogs"]
    p = TextClassifier.load("model").predict_proba(["Purr purr"])[0]
    found = table.loc[0, ["probability of Team", "probability of Topic"]].astype(float)
    assert found.tolist() == pytest.approx([p[0] + p[1], p[0]], abs=1e-4)

    (folder / "again.csv").write_text(out)
    assert "predicted Team (2)" in read(run("predict model again.csv")[1])


def test_a_workbook_keeps_its_numbers_dates_and_text(run):
    book, day = openpyxl.Workbook(), datetime.datetime(2025, 12, 31)
    for row in [["Export"], ["ID", "Message", "When"], [7, "purr", day], [], ["08", "=bark", 1.5]]:
        book.active.append(row)
    book.active["A3"].number_format, book.active["B5"].data_type = "000", "s"
    book.save("new.xlsx")
    assert run("predict model new.xlsx -o out.xlsx")[0] == 0
    sheet = openpyxl.load_workbook("out.xlsx").active
    assert [row[:4] for row in sheet.values] == [
        ("ID", "Message", "When", "predicted Team"),
        (7, "purr", day, "pets"),
        (None,) * 4,
        ("08", "=bark", 1.5, "pets"),
    ]
    assert (sheet["A2"].number_format, sheet["B4"].data_type) == ("000", "s")


def test_routes(run, folder):
    (folder / "route.csv").write_text("Message\npurr litter whiskers\n\nquite unheard of\n")
    status, out, _ = run("predict model route.csv --max-error 0.1 --calibration month.csv")
    assert status == 0
    assert read(out)[["route", "routed to"]].to_numpy().tolist() == [
        ["class", "pets / cats"],
        ["person", ""],
        ["out of scope", ""],
    ]


def test_suggest_gives_whole_rows(run, folder):
    status, out, _ = run("suggest model month.csv -n 5")
    table, pool = read(out), read((folder / "month.csv").read_text())
    assert status == 0 and table["ID"].nunique() == 5
    assert table[pool.columns].equals(pool.loc[table["row"].astype(int) - 2].reset_index(drop=True))


def test_shares(run):
    assert run("shares model month.csv -o shares.csv")[0] == 0
    table = pd.read_csv("shares.csv", index_col="class")
    assert table.index.tolist() == ["pets / cats", "pets / dogs", "sky / 01"]
    assert table["share"].tolist() == pytest.approx([0.75, 0.15, 0.1], abs=0.05)
    assert "cats  75.0%  75.0%  75.0%" in run("shares model month.csv --sample month.csv")[1]


def test_classes_alone_with_an_encoder(run, folder, tmp_path):
    encoder = make_tiny_encoder(tmp_path, topics=["cat kitten", "rocket moon"])
    (folder / "classes.csv").write_text("label,Description\nA,cat\nB,rocket\n")
    (folder / "pool.jsonl").write_text(
        "\n".join(json.dumps({"text": t}) for t in ["moon", "kitten"])
    )
    command = "train --classes classes.csv --unlabelled pool.jsonl -o names --encoder"
    status, out, _ = run(command, encoder)
    assert status == 0 and "unchecked" in out
    assert read(run("predict names pool.jsonl")[1])["predicted label"].tolist() == ["B", "A"]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train train.csv -o x", "'Message'.* --text and --labels"),
        ("train train.csv", "required: -o"),
        ("train -o x", "--classes"),
        ("train train.csv --text Message --labels Team,Topic -o x", "no commas"),
        ("train train.csv --text Message --labels ID -o x", "an ID.* --labels"),
        ("train train.csv --text Message --labels Team -o month.csv", "-o.* not a table"),
        ("train train.csv --text Message --labels Team --classes old.csv -o x", "--classes"),
        ("check nowhere.csv", "no file nowhere.csv"),
        ("predict month.csv model", "month.csv.* model"),
        ("predict model old.csv", "--encoding cp1252"),
        ("predict model month.csv -o ./month.csv", "-o.* never overwritten"),
        ("predict model month.csv -o x", "-o.* .xlsx"),
        ("predict model month.csv -o nowhere/x.csv", "-o.* no folder"),
        ("predict model month.csv --max-error 2", "--max-error.* between 0 and 1"),
        ("predict model month.csv --max-error 0.02", "needs --calibration"),
        (
            "predict model month.csv --max-error 0.1 --calibration train.csv",
            "--calibration.* at least",
        ),
        ("shares model month.csv --sample month.csv --labels Team", "--sample.* --labels"),
        ("suggest model month.csv -n 0", "-n"),
        ("suggest model month.csv -n 20 -n 5", "-n takes one value.* 20 and 5"),
        ("predict model month.csv -o a.csv --output b.csv", "one value.* a.csv and b.csv"),
        ("train --classes month.csv --classes train.csv -o x", "--classes takes one value"),
        ("predict model", "required: MODEL and FILE"),
        ("predict model month.csv train.csv", "unrecognized.* train.csv"),
        ("train --text Message nowhere.csv --classes month.csv -o x", "no file nowhere.csv"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_no_file(run, folder, command, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    status, out, err = run(command)
    assert status and not out and err.count("\n") == 1 and re.search(message, err)
    assert before == {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize(
    ("command", "text", "labels"),
    [
        ("train --text A train.csv -o x", ["A"], None),
        ("train --text A B train.csv -o x", ["A", "B"], None),
        ("train -o x train.csv --text A --text B", ["A", "B"], None),
        ("check --labels C D train.csv --text A Q1.2", ["A", "Q1.2"], ["C", "D"]),
        ("predict --text A model train.csv", ["A"], None),
        ("predict model --text A B train.csv", ["A", "B"], None),
        ("predict --text A model -o x.csv train.csv", ["A"], None),
        ("shares model train.csv --text make model", ["make", "model"], None),
        ("suggest --text model model train.csv", ["model"], None),
    ],
)
def test_flags_may_stand_before_the_files(run, command, text, labels):
    args = parse(command.split())
    assert (args.text, args.labels, args.file.name) == (text, labels, "train.csv")
    assert str(getattr(args, "model", "model")) == "model"


def test_columns_are_not_taken_for_a_file_that_is_left_out():
    args = parse(["train", "--text", "A", "B", "--classes", "c.csv", "-o", "x"])
    assert (args.text, args.file) == (["A", "B"], None)


def test_several_columns_of_text_are_used_and_remembered(run):
    table = tickets([20, 20, 20], 3)
    odd = table.index % 2 == 1
    table["Subject"], table["Body"] = table["Message"].mask(odd), table["Message"].where(odd)
    table.drop(columns="Message").to_csv("two.csv")
    assert run("train two.csv --text Subject --text Body --labels Topic -o two")[0] == 0
    model = TextClassifier.load("two")
    assert model.text_name_ == ["Subject", "Body"]
    assert TextClassifier.load("model").text_name_ == "Message"
    in_python = labelling.label_file(model, "two.csv", ["Subject", "Body"])
    for found in (read(run("predict two two.csv")[1]), in_python):
        assert found["predicted Topic"].tolist() == table["Topic"].tolist()
    assert run("check two.csv --text Subject Body --labels Topic")[0] == 0
    assert run("suggest two month.csv --text Message Team")[0] == run("shares two two.csv")[0] == 0

    table.drop(columns="Subject").to_csv("one.csv")
    status, _, err = run("predict two one.csv")
    assert status == 1 and re.search(r"no column \['Subject'\].* with --text\.", err)


@pytest.mark.parametrize("labels", [[1, 2.5, "n/a"], ["01", "02", "10"]])
def test_numbers_are_predicted_as_numbers_and_codes_as_text(run, labels):
    table = tickets([10, 10, 10], 4).assign(Stars=np.repeat(np.array(labels, object), 10))
    table.to_excel("stars.xlsx")
    assert run("train stars.xlsx --text Message --labels Stars -o stars")[0] == 0
    assert run("predict stars stars.xlsx -o starred.xlsx")[0] == 0
    sheet = openpyxl.load_workbook("starred.xlsx").active
    assert [cell.value for cell in sheet["F"]] == ["predicted Stars", *table["Stars"]]


def test_output_is_utf8_whatever_the_console(folder, tmp_path):
    (tmp_path / "Łódź.csv").write_text("Message\npurr Łódź\n", "utf-8")
    done = subprocess.run(
        [sys.executable, "-m", "bayestext", "predict", folder / "model", tmp_path / "Łódź.csv"],
        env=os.environ | {"PYTHONIOENCODING": "cp1252"},
        capture_output=True,
    )
    assert done.returncode == 0 and "\npurr Łódź,pets," in done.stdout.decode()
