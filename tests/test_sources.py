"""Files as people keep them give the clean table, or a message that names the cause."""

import bz2
import gzip
import io
import lzma
import os
import threading
import unicodedata
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evenodds.errors import InputError, PassingError
from evenodds.sources import delimited, formats, limits, read_batches, read_table, reader
from evenodds.tables.rules import read_numbers
from evenodds.tables.schema import Schema

CLEAN = pd.DataFrame(
    {
        "income": [1234.5, 20.25, np.nan, -3000.0, 15000.0, 7.125],
        "age": [30.0, 41, 52, 23, 64, 35],
        "city": ["Zürich", "東京", "Köln, Süd", "Zürich", "Zürich", "Zürich"],
        "applied": pd.to_datetime(["2024-01-31", "2024-02-01", "2023-12-05", "2024-03-04", "2024-11-13", "2022-06-07"]),
        "hired": ["yes", "no", "no", "yes", "no", "yes"],
    }
)
CSV = CLEAN.astype({"age": int}).to_csv(index=False, lineterminator="\n")
HEADER, BODY = CSV.split("\n", 1)
GERMAN = """income;age;city;applied;hired
1.234,5;30;Zürich;31.01.2024;yes
20,25;41;東京;01.02.2024;no
;52;Köln, Süd;05.12.2023;no
-3.000;23;Zürich;04.03.2024;yes
15.000;64;Zürich;13.11.2024;no
7,125;35;Zürich;07.06.2022;yes
"""


def typed(path, **options):
    table = Schema.settle(read_table(path, options=options))[1]
    return table.astype(dict.fromkeys(table.select_dtypes("category"), "str"))


def assert_clean(path, **options):
    pd.testing.assert_frame_equal(typed(path, **options), CLEAN)


def saved(folder, content, name="table.csv"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


def workbook(**sheets):
    with pd.ExcelWriter(buffer := io.BytesIO()) as book:
        for name, rows in sheets.items():
            pd.DataFrame(rows).to_excel(book, sheet_name=name, index=False, header=False)
    return buffer.getvalue()


SHEET = [list(CLEAN), *CLEAN.astype(object).to_numpy().tolist()]
JSON_LINES = CLEAN.to_json(orient="records", lines=True, date_format="iso")
FILES = {
    "plain.csv": CSV,
    "tabs.tsv": CLEAN.to_csv(index=False, sep="\t"),
    "bars.txt": CLEAN.to_csv(index=False, sep="|"),
    "no suffix": CSV,
    "a.csv.gz": gzip.compress(CSV.encode()),
    "A.CSV.GZ": gzip.compress(CSV.encode()),
    "a.csv.bz2": bz2.compress(CSV.encode()),
    "a.csv.xz": lzma.compress(CSV.encode()),
    "a.csv.zst": pa.compress(CSV.encode(), "zstd", asbytes=True),
    "a.zip": zipped(a=CSV),
    "a.parquet": CLEAN.to_parquet(),
    "with index.parquet": CLEAN.set_axis([9, 3, 5, 1, 0, 7]).astype({"city": "category"}).to_parquet(),
    "a.jsonl": JSON_LINES,
    "a.jsonl.gz": gzip.compress(JSON_LINES.encode()),
    "json with no suffix.gz": gzip.compress(JSON_LINES.encode()),
    "bom.jsonl": "\ufeff" + JSON_LINES,
    "numbers as text.jsonl": JSON_LINES.replace('"age":41.0', '"age":"41"'),
    "array.json": CLEAN.to_json(orient="records", date_format="iso", indent=2),
    "a.xlsx": workbook(data=SHEET),
    "a.xlsx.gz": gzip.compress(workbook(data=SHEET)),
    "title and notes.xlsx": workbook(
        notes=[["Read me"]], data=[[None, "Staff", *[None] * 4], [None] * 6, *([None, *r] for r in SHEET)]
    ),
    "text and numbers.xlsx": workbook(
        data=[
            [value, *row[1:]]
            for value, row in zip(["income", "1.234,5", "20,25", None, -3000, "15.000", "7,125"], SHEET, strict=True)
        ]
    ),
    "german.csv": GERMAN,
    "bom.csv": "\ufeff" + CSV,
    "crlf.csv": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r"),
    "title.csv": "\ufeffApplicants, März\nExported today\n\n" + CSV,
    "padded title.csv": "Applicants,,,,\n,,,,\n" + CSV,
    "sep line.csv": "sep=;\n" + GERMAN,
    "blank rows.csv": CSV.replace("no\n", "no\n\n,,,,\n  \n") + "\n\n",
    "underlined.csv": f"{HEADER}\n------,---,----,-------,-----\n{BODY}",
    "trailing separator.csv": CSV.replace("\n", ",\n"),
    "spaces.csv": CLEAN.to_csv(index=False, sep=";").replace(";", " ; ").replace("7.125", "7.1250"),
    "spellings.csv": CSV.replace("Zürich,2024-03", "ZÜRICH ,2024-03").replace("07,yes", "07,Yes."),
    "decomposed.csv": CSV.replace("Zürich", unicodedata.normalize("NFD", "Zürich"), 1),
    "points.csv": CSV.replace(",41,", ",41.0,"),
    **{f"gap {i}.csv": CSV.replace("\n,52", f"\n{gap},52") for i, gap in enumerate(["?", "NA", "n/a", "NULL", "-"])},
    "money.csv": CSV.replace("1234.5", '"$1,234.50"').replace("-3000.0", '"(3,000)"').replace("20.25", "2025%"),
    "us dates.csv": CLEAN.to_csv(index=False, date_format="%m/%d/%Y"),
    "worded dates.csv": CLEAN.to_csv(index=False, date_format="%d %b %Y"),
    "time zones.csv": CSV.replace("2024-02-01", "2024-02-01T02:00:00+02:00"),
}


@pytest.mark.parametrize("name", FILES)
def test_an_ordinary_file_gives_the_clean_table(tmp_path, name):
    assert_clean(saved(tmp_path, FILES[name], name))


@pytest.mark.parametrize(
    ("content", "message", "options"),
    [
        (BODY, "seems to have no header", {"names": ",".join(CLEAN)}),
        ("X1,X2,X3,X4,Y\n" + CSV, "two header rows.*skip=1", {"skip": 1}),
        (f"{HEADER}\nEUR,years,,,\n{BODY}", "two header rows.*units=true", {"units": "true"}),
        (CSV.encode("utf-16"), "not UTF-8 text.*encoding=utf-16", {"encoding": "utf-16"}),
        (("Titel März\r\n\r\n" + CSV).encode("utf-16"), "not UTF-8 text", {"encoding": "utf-16"}),
        (CSV.encode("gb18030"), "not UTF-8 text", {"encoding": "gb18030"}),
        (CSV.replace("\n,52", "\nrefused,52"), "'income'.*'refused' in data row 3", {"missing": "refused"}),
        (workbook(old=SHEET[:3], new=SHEET), "several sheets with data: 'old', 'new'", {"sheet": "new"}),
        (
            CSV.replace("2024-01-31", "31/01/2024").replace("2024-02-01", "02/01/2024"),
            "'applied'.*dayfirst",
            None,
        ),
    ],
    ids=range(9),
)
def test_an_ambiguous_file_is_refused_until_an_option_answers(tmp_path, content, message, options):
    with pytest.raises(InputError, match=message):
        typed(path := saved(tmp_path, content))
    if options:
        assert_clean(path, **options)


def test_a_day_or_a_decimal_mark_is_never_guessed(tmp_path):
    dates = saved(tmp_path, "on,age\n01/02/2024,30\n03/04/2024,40\n")
    with pytest.raises(InputError, match="dayfirst"):
        typed(dates)
    assert typed(dates, dayfirst=True)["on"].dt.month.tolist() == [2, 4]
    assert typed(dates, dayfirst=False)["on"].dt.month.tolist() == [1, 3]
    amounts = saved(tmp_path, "amount;age\n1.234;30\n20.500;40\n")
    with pytest.raises(InputError, match=r"'1\.234' in column 'amount'.*decimal"):
        typed(amounts)
    assert typed(amounts, decimal=",")["amount"].tolist() == [1234, 20500]
    assert typed(amounts, decimal=".")["amount"].tolist() == [1.234, 20.5]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER + "\n", "no rows"),
        ("a.csv", CSV[:-16], "data row 6 has 3 fields, and the header has 5. The file may be cut short"),
        ("a.csv", "Applicants\n\n" + CSV[:-16], "data row 6 has 3 fields"),
        ("a.csv", CSV.replace('"', ""), "data row 3 has 6 fields.*double quotes"),
        ("a.csv", CSV.replace("01,no", '01,"no').replace('"Köln, Süd"', "Köln"), "quote before 'no' is never closed"),
        ("a.csv.gz", FILES["a.csv.gz"][:-20], "cut short"),
        ("a.parquet", FILES["a.parquet"][:-20], "cut short"),
        ("a.xlsx", FILES["a.xlsx"][:-200], "cut short"),
        ("a.jsonl", JSON_LINES[:-10], "line 6 is not JSON"),
        ("a.jsonl", "1\n2\n", "must be a JSON object"),
        ("a.dta", b"<stata_dta>\xff", r"does not read \.dta files.*CSV or Parquet"),
        ("a.feather", b"ARROW1\0\0\xff", r"does not read \.feather files"),
        ("a.zip", zipped(a=CSV, b=CSV), "holds 2 tables"),
        ("a.csv", ",".join(f"c{i}" for i in range(2001)) + "\n" + "1," * 2000 + "1\n", "2,001 columns.*limit is 2,000"),
    ],
    ids=range(15),
)
def test_a_damaged_file_is_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, content, name))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"delimeter": ";"}, "Did you mean 'delimiter'"),
        ({"skip": "two"}, "number of lines"),
        ({"encoding": "x"}, "'x'"),
        *(({"delimiter": text}, "one ASCII character") for text in ('"', "\n", ";;", "§")),
    ],
)
def test_a_wrong_option_is_named(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, CSV), options=options)


def test_one_point_among_decimal_commas_leaves_a_column_of_numbers(tmp_path):
    path = saved(tmp_path, "amount;age\n1,5;30\n2.5;31\n3,25;32\n")
    assert typed(path)["amount"].tolist() == [1.5, 2.5, 3.25]


def test_a_workbook_keeps_the_time_of_day_after_a_midnight(tmp_path):
    moments = [date(2024, 1, 1), datetime(2024, 1, 2, 12, 30)]
    path = saved(tmp_path, workbook(data=[["on", "age"], *([moment, 1] for moment in moments)]), "a.xlsx")
    assert typed(path)["on"].tolist() == list(map(pd.Timestamp, moments))


def test_names_are_made_distinct_and_nested_ones_flat(tmp_path):
    assert list(read_table(saved(tmp_path, "age, age,,age.1\n1,2,3,4\n"))) == ["age", "age.2", "unnamed_3", "age.1"]
    assert list(read_table(saved(tmp_path, "1 a\n2 b\n"), options={"header": False})) == ["column_1", "column_2"]
    nested = read_table(saved(tmp_path, '{"home": {"city": "Bern"}, "age": 3}\n{"age": 4}\n', "a.jsonl"))
    assert nested.fillna({"home.city": ""}).to_dict("list") == {"home.city": ["Bern", ""], "age": [3, 4]}


def test_a_row_of_missing_values_is_still_a_row(tmp_path):
    table = typed(saved(tmp_path, "age,hours\n30,1\n?,NA\n40,2\n"))
    np.testing.assert_array_equal(table["age"], [30, np.nan, 40])


def test_parts_may_differ_in_format_and_in_the_order_and_case_of_columns(tmp_path):
    saved(tmp_path, CLEAN[:2].to_csv(index=False), "parts/1.csv")
    saved(tmp_path, CLEAN[2:4].iloc[:, ::-1].rename(columns=str.upper).to_csv(index=False), "parts/2.csv")
    saved(tmp_path, CLEAN[4:].to_parquet(), "parts/3.parquet")
    for other in ("_SUCCESS", "README.txt", "~$3.xlsx", ".hidden.csv"):
        saved(tmp_path, "not data", f"parts/{other}")
    assert_clean(tmp_path / "parts")
    assert_clean(tmp_path / "parts" / "[0-9].*")
    saved(tmp_path, CLEAN.drop(columns="age").to_csv(index=False), "parts/4.csv")
    with pytest.raises(InputError, match=r"4\.csv and .*1\.csv must have the same columns, but only one has 'age'"):
        read_table(tmp_path / "parts")
    with pytest.raises(InputError, match="has no data files"):
        read_table(tmp_path / "*.tsv")


def test_a_partitioned_folder_gets_its_column_back(tmp_path):
    pq.write_to_dataset(pa.table(CLEAN), tmp_path / "parts", partition_cols=["city"])
    pd.testing.assert_frame_equal(
        typed(tmp_path / "parts")[list(CLEAN)].sort_values("age", ignore_index=True),
        CLEAN.sort_values("age", ignore_index=True),
    )


def test_a_pipe_is_read(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_bytes, args=[CSV.encode()], daemon=True).start()
    assert_clean(pipe)


def test_batches_hold_the_same_rows_as_the_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_BLOCK_BYTES", 1000)
    monkeypatch.setattr(reader, "BATCH_ROWS", 100)
    # The first blocks hold no fraction, so nothing in them shows the decimal mark.
    amounts = [str(i) if i < 300 else f"{i},5" for i in range(600)]
    path = saved(tmp_path, "amount\tnote\n" + "".join(f'{amount}\t"two\nlines"\n' for amount in amounts))
    batches = list(read_batches(path))
    assert len(batches) > 3
    expected = [i + 0.5 * (i >= 300) for i in range(600)]
    assert Schema.settle(pd.concat(batches))[1]["amount"].to_dict() == dict(enumerate(expected))
    assert typed(path)["amount"].tolist() == expected


def test_a_file_that_changes_while_it_is_read_is_tried_again(tmp_path):
    batches = formats.read_file("a.csv", path := saved(tmp_path, CSV), reader.ReadOptions())
    next(batches)
    path.write_text(CSV + BODY)
    with pytest.raises(PassingError, match="changed while it was being read"):
        list(batches)


def test_limits_on_size_refuse_before_any_row_is_read(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CELLS", 29)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", None)
    for name in ("a.parquet", "plain.csv"):
        with pytest.raises(InputError, match="over 29 cells"):
            read_table(saved(tmp_path, FILES[name], name))
    monkeypatch.setattr(limits, "MAX_WORKBOOK_BYTES", len(FILES["a.xlsx"]))
    with pytest.raises(InputError, match=r"bytes when unpacked, the limit\. Save it as CSV"):
        read_table(saved(tmp_path, FILES["a.xlsx"], "a.xlsx"))
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(InputError, match="over 100 bytes"):
        read_table(tmp_path / "plain.csv")
    assert len(next(read_batches(tmp_path / "plain.csv"))) == 6  # prediction streams, and has no limit


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.xz", "a.zip", "a.parquet"])
def test_the_limit_is_on_what_a_file_expands_to(tmp_path, monkeypatch, name):
    text = HEADER + "\n" + BODY * 1000
    packed = {
        "a.csv.gz": gzip.compress(text.encode()),
        "a.csv.xz": lzma.compress(text.encode()),
        "a.zip": zipped(a=text),
        "a.parquet": pd.DataFrame({"a": [text]}).to_parquet(compression="zstd"),
    }
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    monkeypatch.setitem(formats._READERS, "csv", None)
    monkeypatch.setattr(pq.ParquetFile, "iter_batches", None)
    assert len(packed[name]) < 50_000
    with pytest.raises(InputError, match="over 50,000 bytes when unpacked"):
        read_table(saved(tmp_path, packed[name], name))


@pytest.mark.parametrize(
    ("name", "start"), [("a.csv.gz", ""), ("a.csv.gz", CSV), ("a.jsonl.gz", '{"a": "')], ids=range(3)
)
def test_an_endless_row_is_refused(tmp_path, name, start):
    content = gzip.compress(start.encode() + b"x" * 4 * limits.MAX_ROW_BYTES, 1)
    with pytest.raises(InputError, match="bytes in one row"):
        list(read_batches(saved(tmp_path, content, name)))


def test_a_far_cell_is_refused_and_a_hidden_sheet_passed_over(tmp_path):
    book = openpyxl.load_workbook(io.BytesIO(workbook(lists=SHEET[:3], data=SHEET)))
    book["lists"].sheet_state = "hidden"
    book.active = 1
    book["data"]["XFD1048576"].number_format = "0.00"  # a format alone takes no room
    book.save(path := tmp_path / "a.xlsx")
    assert_clean(path)
    assert len(read_table(path, options={"sheet": "lists"})) == 2
    book["data"]["CQ1048576"] = "x"
    book.save(path)
    with pytest.raises(InputError, match="row 1,048,576 and column 95: delete stray cells"):
        read_table(path)


def test_a_far_cell_in_an_open_document_is_refused(tmp_path, monkeypatch):
    def reaching(rows, columns):
        cell = '<table:table-cell office:value-type="string"><text:p>x</text:p></table:table-cell>'
        sheet = (
            f'<table:table table:name="data"><table:table-row>{cell}</table:table-row>'
            f'<table:table-row table:number-rows-repeated="{rows - 2}"><table:table-cell/></table:table-row>'
            f'<table:table-row><table:table-cell table:number-columns-repeated="{columns - 1}"/>{cell}'
            "</table:table-row></table:table>"
        )
        with zipfile.ZipFile(path := tmp_path / "a.ods", "w") as archive:
            archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
            archive.writestr("META-INF/manifest.xml", "<manifest/>")
            archive.writestr("content.xml", sheet)
        return path

    with pytest.raises(InputError, match="too many cells: delete stray cells"):
        read_table(reaching(1_048_576, 16_384))
    monkeypatch.setattr(limits, "MAX_SHEET_CELLS", 999)
    with pytest.raises(InputError, match="row 100 and column 10: delete stray cells"):
        read_table(reaching(100, 10))


def test_a_far_date_survives_parquets_old_timestamps(tmp_path):
    ends = pa.table({"ends": [datetime(9999, 12, 31)]})
    pq.write_table(ends, path := tmp_path / "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert typed(path)["ends"][0].year == 9999


def test_a_header_written_as_a_comment_is_found_by_its_names(tmp_path):
    table = read_table(saved(tmp_path, "# " + CSV))
    assert read_numbers(table, "income")[0] == 1234.5
    with pytest.raises(InputError, match=r"is a comment.*skip=1"):
        read_table(path := saved(tmp_path, "# Loans, by sex\nsex,hired\n" + "F,yes\nM,no\n" * 2))
    assert list(read_table(path, options={"skip": 1})) == ["sex", "hired"]
