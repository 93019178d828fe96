import datetime
import json
import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from bayestext import read_corpus, write_table
from bayestext.corpus import _cells as cells

ROWS = [["Salt, fine; 1 kg", "NA"], ['Two\nlines, 5" wide', "01"], ["=1+1 café", "None"]]
CLEAN = pd.DataFrame(ROWS, columns=["text", "label"])
CSV = CLEAN.to_csv(index=False, lineterminator="\n")


def saved(tmp_path, content, name="data.csv"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return tmp_path / name


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(tmp_path / "data.xlsx")
    return tmp_path / "data.xlsx"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "content",
    [
        CSV,
        *(CLEAN.to_csv(index=False, sep=separator) for separator in ";\t|"),
        "\ufeff" + CSV,
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("NA\n", "NA\n\n,\n  \n") + ",\n",
        "Export of products, with notes, and commas\n\n" + CSV,
        "sep=;\n" + CLEAN.to_csv(index=False, sep=";"),
        CSV.replace("text,label", " TEXT , Label "),
        CSV.replace("NA\n", " NA ,,\n"),
        CLEAN.assign(other=1)[["label", "other", "text"]].to_csv(),
        CLEAN.assign(tags=[[1], [], None]).to_json(orient="records", lines=True) + "\n",
    ],
)
def test_files_as_people_save_them(tmp_path, content):
    assert read_corpus(saved(tmp_path, content)).to_numpy().tolist() == ROWS


def test_a_workbook_with_a_title_numbers_and_other_sheets(tmp_path):
    rows = [["Products"], [], ["Text", "LABEL"], ["salt", 1], [], ["soap", "NA"], ["tea", "01"]]
    found = read_corpus(workbook(tmp_path, notes=[["hello"]], data=rows))
    assert found["label"].to_dict() == {4: "1", 6: "NA", 7: "01"}
    path = workbook(tmp_path, a=rows, b=rows[:4])
    with pytest.raises(ValueError, match="choose one with `sheet`"):
        read_corpus(path)
    assert len(read_corpus(path, sheet="b")) == 1


def test_labels_that_differ_only_in_case_are_kept_and_named(tmp_path):
    with pytest.warns(UserWarning, match=r"\['food', 'Food'\] differ only in case"):
        found = read_corpus(saved(tmp_path, "text,label\nsalt,food\ntea,Food\nsoap,home\n"))
    assert found["label"].tolist() == ["food", "Food", "home"]


def test_a_nul_character_is_named(tmp_path):
    with pytest.raises(ValueError, match="NUL characters"):
        read_corpus(saved(tmp_path, CSV.replace("fine", "fi\0ne")))


def test_no_row_is_dropped_in_silence(tmp_path):
    path = saved(tmp_path, "text,a,b\nshort,x\n,x,y\ngap,,y\nText,A,B\nfull,x,y\n")
    with pytest.warns(UserWarning) as caught:
        found = read_corpus(path, "text", ["a", "b"])
    assert [str(w.message).split(": ")[1] for w in caught] == ["3, 4.", "5."]
    assert found.to_numpy().tolist() == [["short", "x", ""], ["full", "x", "y"]]


def test_unlabelled_texts(tmp_path):
    for content in ("id;text\n1;salt, fine\n", "text\nsalt, fine\n", 'text\n"salt, fine"\n'):
        assert read_corpus(saved(tmp_path, content), labels=[])["text"].tolist() == ["salt, fine"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title;kind\na;b\n", r"columns found are \['title', 'kind'\]"),
        ("Report\ntext,kind\na,b\n", r"no column \['label'\].*\['text', 'kind'\]"),
        ("", "no column.* empty"),
        ("lovely soup,pos\nnever again,neg\n", "has no header"),
        (json.dumps([{"text": "a", "label": "b"}]), "JSON Lines"),
        ('{"text": "a", "label": "b"}\n{"text": "c', "Line 2"),
        ('{"text": "a", "label": ["b", "c"]}', "several values"),
        ('{"body": "a", "label": "b"}', r"found are \['body', 'label'\]"),
        ("__label__tea __label__milk which first\n", "several fastText labels"),
        ("text,label\n", "no row"),
        ("text,label,Label\na,b,c\n", "more than one column"),
        ("text,label\nsalt, fine,food\n", "Row 2 .* has 3 cells"),
        ('text,label\nok,a\n"open,b\nlost,c\n', "quotation mark in row 3"),
        (CSV.encode("cp1252"), "`encoding`"),
        (CSV.encode("utf-16"), "`encoding`"),
        ("text,label\na,b\n".encode("utf-16-le"), "`encoding`"),
    ],
)
def test_ambiguous_files_name_the_cause(tmp_path, content, message):
    with pytest.raises(ValueError, match=message):
        read_corpus(saved(tmp_path, content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding(tmp_path, encoding):
    path = saved(tmp_path, CSV.encode(encoding))
    assert read_corpus(path, encoding=encoding).to_numpy().tolist() == ROWS


def test_the_size_limit_counts_a_workbook_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10_000)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet", "x" * 20_000)
    for path in (tmp_path / "big.xlsx", saved(tmp_path, CSV * 1000)):
        with pytest.raises(ValueError, match="the limit is"):
            read_corpus(path)


def test_written_text_stays_text(tmp_path):
    table = pd.DataFrame({"=head": ["=1+1", "@x", "-5 off", "#N/A"], "p": [-0.5, 1, 2, 3]})
    write_table(table, tmp_path / "out.xlsx")
    column = openpyxl.load_workbook(tmp_path / "out.xlsx").active["A"]
    assert [(c.value, c.data_type) for c in column] == [
        (t, "s") for t in ["=head", *table["=head"]]
    ]
    write_table(table, tmp_path / "out.csv")
    lines = (tmp_path / "out.csv").read_text("utf-8-sig").splitlines()
    assert lines[:4] == ["'=head,p", "'=1+1,-0.5", "'@x,1.0", "'-5 off,2.0"]
    with pytest.raises(ValueError, match=r"Row 2 .* \.csv"):
        write_table(pd.DataFrame({"text": ["x" * 40_000]}), tmp_path / "long.xlsx")


def edited(path, edit):
    book = openpyxl.load_workbook(path)
    edit(book["data"])
    book.save(path)
    return path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("content", "texts"),
    [
        ('label\ttext\nneg\t"Fresh" is a stretch\n', ['"Fresh" is a stretch']),
        ('label,text\nneg,"Fresh" is a stretch\n', ['"Fresh" is a stretch']),
        ('text\tlabel\n"never\ta\nsoup\tb\n"so ""so"""\tc\n', ['"never', "soup", 'so "so"']),
        ('label, text\nneg, "late, cold"\n', ["late, cold"]),
        ('text,label\n"Hello, I need\na refund",a\n', ["Hello, I need\na refund"]),
        ("__label__tea how long, to steep\n\n__label__a\tb c\n", ["how long, to steep", "b c"]),
    ],
)
def test_lines_are_read_as_typed(tmp_path, content, texts):
    assert read_corpus(saved(tmp_path, content))["text"].tolist() == texts


def test_stray_quotation_marks_do_not_swallow_rows_in_silence(tmp_path):
    content = 'text\tlabel\n"never again\tneg\nlovely soup\tpos\nonly 9"\tneg\n'
    with pytest.warns(UserWarning, match="quotation mark in row 2"):
        found = read_corpus(saved(tmp_path, content, "data.tsv"))
    assert found["text"].to_dict() == {2: '"never again', 3: "lovely soup", 4: 'only 9"'}
    for other in (content.replace("\t", ","), content.replace("\tpos", "")):
        with pytest.warns(UserWarning, match=r"row\(s\) \[2\].*quotation marks join"):
            read_corpus(saved(tmp_path, other))


def test_labels_in_json_and_fasttext(tmp_path):
    lines = [f'{{"text": "a", "label": {label}}}' for label in ("1.10", "1.1", "7", "true", "null")]
    with pytest.warns(UserWarning, match="lack a text or a label: 5"):
        found = read_corpus(saved(tmp_path, "\n".join(lines), "data.jsonl"))
    assert found["label"].tolist() == ["1.10", "1.1", "7", "true"]
    assert read_corpus(saved(tmp_path, "__label__tea steep"))["label"].to_dict() == {1: "tea"}


def test_merged_cells_fill_downwards_only(tmp_path):
    rows = [["text", "a", "b"], ["bone", "pets", "dogs"], ["lead"], ["misc", "home"]]

    def merge(sheet):
        for area in ("B2:B3", "C2:C3", "B4:C5"):
            sheet.merge_cells(area)

    found = read_corpus(edited(workbook(tmp_path, data=rows), merge), "text", ["a", "b"])
    assert found[["a", "b"]].to_numpy().tolist() == [["pets", "dogs"]] * 2 + [["home", ""]]


def test_workbook_cells_as_displayed(tmp_path):
    labels = [
        (1, "00", "01"),
        (1.1, "0.00", "1.10"),
        (1.1, "General", "1.1"),
        (1.25, "0.0", "1.25"),
        (datetime.date(2025, 12, 31), "dd/mm/yy", "2025-12-31"),
        ("billing_x000D_\n", "General", "billing"),
    ]

    def fill(sheet):
        for value, number_format, _ in labels:
            sheet.append(["salt", value])
            sheet.cell(sheet.max_row, 2).number_format = number_format
        sheet.append(["salt", "#N/A"])

    with pytest.warns(UserWarning, match="lack a text or a label: 8"):
        found = read_corpus(edited(workbook(tmp_path, data=[["text", "label"]]), fill))
    assert found["label"].tolist() == [shown for *_, shown in labels]


def test_a_stray_cell_in_the_far_corner(tmp_path, monkeypatch):
    def stray(sheet):
        sheet["XFD1048576"] = sheet.parent["Sheet"]["XFD1048576"] = "x"

    monkeypatch.setattr(cells, "MAX_CELLS", 12)
    path = edited(workbook(tmp_path, data=[["text", "label"], *[["salt", "food"]] * 3]), stray)
    with pytest.warns(UserWarning, match="1048576"):
        assert read_corpus(path).index.tolist() == [2, 3, 4]
    monkeypatch.setattr(cells, "MAX_CELLS", 11)
    with pytest.raises(ValueError, match="4 rows and 3 columns; the limit"):
        read_corpus(path)


@pytest.mark.parametrize(
    "other", ["card billing.", "card \uff42illing", "card_billing", "card bil\u200bling"]
)
def test_labels_that_look_alike(tmp_path, other):
    labels = ["card billing", other, "C", "C++", "C#", "1.1", "11", "1-1", "-1", "1", "?", "!"]
    with pytest.warns(UserWarning, match=re.escape(f"{labels[:2]} differ only")):
        found = read_corpus(saved(tmp_path, "text,label\n" + "".join(f"a,{x}\n" for x in labels)))
    assert found["label"].tolist() == labels


@pytest.mark.parametrize("name", ["out.xlsx", "out.csv", "out.tsv"])
def test_what_is_written_reads_back(tmp_path, name):
    texts = ['"Fresh", she said', "a\tb", "two\nlines", "old\rMac", "file_x000D_name"]
    ids = pd.array([1, None, 3, 4, 2**60 + 1], "Int64")
    write_table(pd.DataFrame({"text": texts, "id": ids, "ok": np.ones(5, bool)}), tmp_path / name)
    found = read_corpus(tmp_path / name, "text", ["ok", "id"])
    assert found["text"].tolist() == [text.replace("\r", "\n") for text in texts]
    assert found["id"].tolist() == ["1", "", "3", "4", str(2**60 + 1)]
    assert set(found["ok"]) == {"True"}


class Interrupts:
    def __init__(self, error, after):
        self.error, self.calls = error, iter(range(after))

    def __str__(self):
        if next(self.calls, None) is None:
            raise self.error
        return "fine"


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "column", "error", "message"),
    [
        ("out.xlsx", ["ok", "\ufffe"], ValueError, r"Row 3 .* U\+FFFE"),
        ("out.xlsx", ["ok", "\ud83d"], ValueError, r"Row 3 .* U\+D83D"),
        ("out.csv", ["ok", "\ud83d"], ValueError, "ud83d.* cannot store"),
        ("out.xlsx", [pd.Timestamp(0, tz="UTC")], ValueError, "time zone"),
        ("out.xlsx", np.zeros(2**20, bool), ValueError, "1,048,575 rows"),
        ("out.xlsx", ["ok", Interrupts(KeyboardInterrupt, 1)], KeyboardInterrupt, None),
        ("out.csv", ["ok", Interrupts(OSError("No space left"), 0)], OSError, "No space"),
    ],
)
def test_a_failed_write_leaves_the_old_file(tmp_path, name, column, error, message):
    path = saved(tmp_path, "old", name)
    with pytest.raises(error, match=message):
        write_table(pd.DataFrame({"text": column}, dtype=object), path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_a_replaced_file_keeps_its_links_and_permissions(tmp_path):
    path = saved(tmp_path, "old")
    path.chmod(0o600)
    (tmp_path / "link.csv").symlink_to(path)
    write_table(CLEAN, tmp_path / "link.csv")
    assert len(read_corpus(path)) == 3 and path.stat().st_mode & 0o777 == 0o600
