import csv
import math
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from surefoot import InputError, SurefootWarning
from surefoot.files.npz import read_npz
from surefoot.files.table_writer import write_table
from surefoot.files.tables import is_table, read_table, read_table_chunks

CLEAN = "label,p\nNA,0.25\n007,0.5\né,0.125\n"
FORMATS = ["csv", "tsv", "xlsx", "parquet", "jsonl"]


def table_of(content, name="t.csv"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(Path(name))


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16")),
        f"Résultats du modèle\n{CLEAN}".encode("cp1252"),
        *(CLEAN.replace("\n", end) for end in ("\r\n", "\r", "\n\n", ",\n", "\n,\n", "\n  \n")),
        *(CLEAN.replace(",", separator) for separator in (";", "\t", "|", " , ")),
        CLEAN.replace("é", "e\u0301"),
        "label;p\nNA;0,25\n007;0,5\né;0,125\n",
        'label,p\nNA,"0,25"\n007,"0,5"\né,"0,125"\n',
        "Scores, by model\n\nlabel;p\nNA;25 %\n007;50%\né;12,5%\n",
        "label,p\nNA,25%\n007,5e-1\né,12.5%",
        "sep=;\n" + CLEAN.replace(",", ";"),
        *(title + CLEAN for title in ("Results\n", "My results,\n,\n", "Exported:,today\n\n")),
        ",label,p\n0,NA,0.25\n1,007,0.5\n2,é,0.125\n",
        "Unnamed: 0,label,p\n0,NA,0.25\n1,007,0.5\n2,é,0.125\n",
    ],
)
@pytest.mark.filterwarnings("ignore:.*(is not UTF-8|is taken as the header)")
def test_a_file_as_people_save_it_gives_the_clean_result(content):
    table = table_of(content)
    assert table.columns == ["label", "p"]
    assert table.text("Label").tolist() == ["NA", "007", "é"]
    assert table.numbers("p").tolist() == [0.25, 0.5, 0.125]


@pytest.mark.parametrize(
    ("content", "right"),
    [
        ('text\n"Hi, you"\n"a ""b""\nc"\nplain\n', ["Hi, you", 'a "b"\nc', "plain"]),
        (
            "text\nHi, you\nplain\none; two, three, four\n",
            ["Hi, you", "plain", "one; two, three, four"],
        ),
        ("text\nWell, where is it?\nNo, not there\n", ["Well, where is it?", "No, not there"]),
        ("text\n0,5\n0,25\n", ["0,5", "0,25"]),
        ('text,y\n"a; b; c",1\n"d; e; f",2\n', ["a; b; c", "d; e; f"]),
        ("text\ty\na, b, c\t1\nd, e, f\t2\n", ["a, b, c", "d, e, f"]),
        (",text\n0,a\n1,b\n", ["a", "b"]),
    ],
)
def test_free_text(content, right):
    assert table_of(content).text("text").tolist() == right


@pytest.mark.parametrize(
    ("cells", "right"),
    [
        (["1.234,5", "2.000", "−3"], [1234.5, 2000, -3]),
        (["1,234.5", "2,000", "n/a"], [1234.5, 2000, math.nan]),
        (["1\u00a0234,5", "", "-inf"], [1234.5, math.nan, -math.inf]),
        (["1.234", "2"], [1.234, 2]),
        (["1_2", "3"], None),
        (["0.5", "0,5"], None),
        (["1", "a"], None),
    ],
)
@pytest.mark.filterwarnings("ignore:.*parts thousands")
def test_numbers(cells, right):
    table = table_of("x;y\n" + "".join(f"{cell};a\n" for cell in cells))
    np.testing.assert_equal(table.numbers_or_none("x"), right)


def test_a_comma_that_could_be_either_is_not_read_silently():
    with pytest.warns(SurefootWarning, match="line 2: '1,234'.* read as 1234"):
        table_of("x;y\n1,234;a\n").numbers("x")


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "no rows"),
        ("a,p\n", "t.csv", "no rows"),
        ("a,p\n1,2\n\n1,2,3\n", "t.csv", "line 4: 3 cells under 2"),
        ("a,p\n1,2\n1\n", "t.csv", "line 3: 1 cell under 2"),
        ('a,p\n"x\ny",2\nz,about 3\n', "t.csv", "line 4: 'about 3'"),
        ('a,p\n"x,2\ny,3\n', "t.csv", "line 2: the quotes"),
        ("p,p\n1,2\n", "t.csv", "2 columns are called 'p'"),
        ("1,0.5\n0,0.2\n", "t.csv", "Add a header"),
        (b"\x01\x02\0\0", "t.csv", "not text"),
        (b"\x89PNG\0\0", "t.csv", "an image"),
        (b"\x1f\x8b\x08\0", "t.csv", "compressed"),
        (b"PK\x03\x04\0[Content_Types].xml", "t.csv", "an xlsx workbook"),
        (b"PAR1\x15\x04", "t.xlsx", "a parquet file"),
        (b'{"a": 1, "b": 2}\n{"a": 1, "b": 2}\n', "t.csv", "is JSON"),
        (b"<!DOCTYPE html>\n<html>", "t.jsonl", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "t.parquet", "LFS"),
        (CLEAN, "t.json", "plain text"),
        (b"PK\x03\x04", "t.xlsx", "not an xlsx"),
        ('{"p": 1}\n[2]\n', "t.jsonl", "line 2"),
        (CLEAN, "t.xlsx", "plain text"),
        (CLEAN, "t.parquet", "plain text"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*is not UTF-8")
def test_bad_files_are_refused_with_place_and_cause(content, name, cause):
    with pytest.raises(InputError, match=cause):
        table_of(content, name).numbers("p")


@pytest.mark.parametrize("suffix", FORMATS)
def test_what_is_written_reads_back_whole(suffix):
    texts = ["=1+1", "'=1", "<script>", "-1", "@x", "007", "NA", 'a,"b"\nc', "+a", "'tis"]
    numbers = np.append(np.arange(9) / 8 - 0.5, np.nan)
    path = Path(f"new/t.{suffix}")
    write_table(path, ({"=t": texts[i : i + 4], "x": numbers[i : i + 4]} for i in (0, 4, 8)))
    assert is_table(path)
    assert read_table(path).text("=t").tolist() == texts
    chunks = list(read_table_chunks(path, 3))
    assert [len(chunk) for chunk in chunks] == [3, 3, 3, 1]
    np.testing.assert_equal(np.concatenate([chunk.numbers("x") for chunk in chunks]), numbers)


def test_no_written_cell_is_a_formula():
    for name in ("t.csv", "t.xlsx"):
        write_table(Path(name), [{"=a": ["=1+1", "-2+3", "-1"]}])
    assert Path("t.csv").read_text() == "'=a\n'=1+1\n'-2+3\n-1\n"
    assert {cell.data_type for cell in openpyxl.load_workbook("t.xlsx").active["A"]} == {"s"}


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_failed_write_leaves_the_old_file(suffix):
    def failing():
        yield {"a": [1]}
        raise InputError("bad row")

    path = Path(f"t.{suffix}")
    path.write_text("old")
    with pytest.raises(InputError, match="bad row"):
        write_table(path, failing())
    assert [(p, p.read_text()) for p in Path().iterdir()] == [(path, "old")]


def test_files_that_pandas_writes():
    frame = pd.DataFrame({"y": ["a", None], "logits": [[1.0, 2.0], [3.0, 4.0]]}, index=[7, 3])
    frame.to_parquet("t.parquet")
    frame.to_json("t.jsonl", orient="records", lines=True)
    frame[["y"]].assign(logits_0=[1, 3], logits_1=[2, 4]).to_excel("t.xlsx", startrow=2)
    for name in ("t.parquet", "t.jsonl", "t.xlsx"):
        table = read_table(Path(name))
        assert table.columns == ["y", "logits_0", "logits_1"]
        assert (table.text("y").tolist(), table.numbers("logits_1").tolist()) == (["a", ""], [2, 4])


def test_a_key_that_first_comes_late_in_json_lines():
    table = table_of('{"a": 1}\n' * 17_000 + '{"a": 2, "b": 3}\n', "t.jsonl")
    assert table.text("b")[[0, -1]].tolist() == ["", "3"]


@pytest.mark.parametrize(("name", "read"), [("t.xlsx", read_table), ("t.npz", read_npz)])
def test_an_archive_that_unpacks_too_far_is_refused_unopened(name, read):
    with zipfile.ZipFile(name, "w") as archive:
        archive.writestr("x", "")
        archive.filelist[0].file_size = 1 << 40
    with pytest.raises(InputError, match="over the limit"):
        read(Path(name))


@pytest.mark.parametrize("name", ["adult/train.csv", "banking77/train.csv"])
def test_real_tables(real_data, name):
    with (real_data / name).open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    table = read_table(real_data / name)
    assert table.columns == header
    for column, cells in zip(header, zip(*rows, strict=True), strict=True):
        assert table.text(column).tolist() == [cell.strip() for cell in cells]


def test_a_point_that_may_part_thousands_draws_a_note_only_among_semicolons(recwarn):
    assert table_of("a,b\n226.802,x\n1.500,y\n").numbers("a").tolist() == [226.802, 1.5]
    assert table_of("a;b\n226.802;x\n1.5;y\n").numbers("a").tolist() == [226.802, 1.5]
    assert not recwarn
    with pytest.warns(SurefootWarning, match=r"line 2: '226.802'.*parts thousands"):
        assert table_of("a;b\n226.802;x\n1.500;y\n").numbers("a").tolist() == [226.802, 1.5]


@pytest.mark.parametrize("rows_before", [0, 500])
@pytest.mark.parametrize(
    "texts",
    [
        ["one", '"so it begins', "three", "four", 'a screen of 15"', "six"],
        ['"Great" is too kind', 'he said "no"', '"never closed', "four"],
        ['"', "two", '"'],
    ],
)
@pytest.mark.parametrize("line", ["{}\t{}\n", "{1}\t{0}\n"])
def test_quotes_in_a_tsv_are_text(texts, rows_before, line):
    texts = ["plain"] * rows_before + texts
    content = "".join(line.format(text, "y") for text in ["text", *texts])
    assert table_of(content, "t.tsv").text("text").tolist() == texts


@pytest.mark.parametrize("line", ["{}\t{}\n", "{1}\t{0}\n"])
def test_a_tsv_as_a_spreadsheet_quotes_it(line):
    quoted = {'"""Great"" it is"': '"Great" it is', '"two\nlines"': "two\nlines", '"a\tb"': "a\tb"}
    content = "".join(line.format(text, "y") for text in ["text", *quoted])
    assert table_of(content, "t.tsv").text("text").tolist() == list(quoted.values())


@pytest.mark.parametrize("separator", "\t|")
def test_a_cell_that_looks_like_two_rows(separator):
    cell = f"one{separator}two\nthree"
    content = f'text{separator}y\n"{cell}"{separator}a\n'
    with pytest.warns(SurefootWarning, match="lines 2 and 3 are read as two rows"):
        assert table_of(content, "t.txt").text("text").tolist() == ['"one', 'three"']
    # Another cell shows that the file's quotes are quoting.
    content += f'"two\nlines"{separator}b\n'
    assert table_of(content, "t.txt").text("text").tolist() == [cell, "two\nlines"]


def test_indian_thousands_and_a_spreadsheets_errors():
    table = table_of("a;b\n12,34,567.5;#REF!\n1,00,000;#NUM!\n")
    assert table.numbers("a").tolist() == [1234567.5, 100000]
    assert [value != value for value in table.numbers("b")] == [True, True]


def test_a_quote_that_swallows_rows_of_a_csv_is_named():
    with pytest.warns(SurefootWarning, match="line 2: a quote makes one cell of 3 whole rows"):
        table_of('text,y\n"so it begins,1\ntwo,0\n15",1\nfour,0\n')


@pytest.mark.parametrize("row", [250, 600])
def test_an_unnamed_column_that_is_filled_late(row):
    lines = ["label,text,,,"] + ["a,b,,,"] * 700
    lines[row] = "a,b,,seen,"
    table = table_of("\n".join(lines))
    assert table.columns == ["label", "text", "column 4"]
    assert np.flatnonzero(table.text("column 4")).tolist() == [row - 1]


def test_far_down_a_file_blank_lines_and_repeated_headers_go_and_lines_are_counted():
    rows = "a, 1\r\n" * 500
    table = table_of(f"y,p\r\n{rows}\r\n,\r\ny,p\r\n{rows}b,x\r\n")
    assert table.text("p").tolist() == ["1"] * 1000 + ["x"]
    assert table.where(1000) == "t.csv, line 1005"


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1251", "да,это очень хороший товар\nнет,ужасное качество и доставка"),
        ("cp1251", "a,Это был очень хороший день\n" * 80),
        ("cp1253", "ναι,πολύ καλή ταινία\nόχι,κακή εξυπηρέτηση"),
        ("cp932", "はい,とても良い映画でした\nいいえ,ひどいサービス"),
        ("gb18030", "是,这部电影非常好看\n否,服务态度很差"),
        *(
            ("cp1252", f"a,{text}")
            for text in ("é", "São Paulo", "não é ação", "25°C ±2 µm", "5 €")
        ),
        ("cp1252", "sí,mañana señor\nno,“très bien” à l’été"),
        ("utf-16", "上,不\n" * 1500),
    ],
    ids=range(12),
)
def test_an_encoding_other_than_utf8_is_found_and_named(encoding, text):
    with pytest.warns(SurefootWarning, match="is not UTF-8, and is read as"):
        table = table_of(f"label,text\n{text}".encode(encoding))
    assert table.text("text").tolist() == [line.split(",")[1] for line in text.splitlines()]


def test_utf8_is_utf8_however_odd_and_a_given_encoding_decides(recwarn):
    assert table_of("text\nÃ©Ã¨ â€™ ★★★ ÀÉÎÕÜ").text("text")[0] == "Ã©Ã¨ â€™ ★★★ ÀÉÎÕÜ"
    Path("t.csv").write_bytes("text\ndeğil".encode("cp1254"))
    assert read_table(Path("t.csv"), "cp1254").text("text")[0] == "değil"
    assert not recwarn
    for wrong in ("utf-8", "klingon"):
        with pytest.raises(InputError, match=f"not text in {wrong}"):
            read_table(Path("t.csv"), wrong)


def test_a_formula_without_a_saved_value_is_named():
    workbook = openpyxl.Workbook()
    for row in (["a", "b"], [1, "=A2*2"], [2, 4]):
        workbook.active.append(row)
    workbook.save("t.xlsx")
    with pytest.warns(SurefootWarning, match="formulas in B2 have no saved value"):
        read_table(Path("t.xlsx"))


@pytest.mark.parametrize("last", ["Total,6,", "TOTAL,6,1", "Grand total:,,"])
def test_a_total_row_is_no_sample(last):
    with pytest.warns(SurefootWarning, match="line 5: the row .* sums up"):
        assert len(table_of(f"name,a,b\nx,1,0\ny,2,1\nz,3,0\n{last}\n")) == 3
        assert [len(chunk) for chunk in read_table_chunks(Path("t.csv"), 1)] == [1, 1, 1]


def test_a_sample_may_be_called_total():
    assert len(table_of("loss,label\npartial,1\nslight,0\ntotal,1\n")) == 3
    assert len(table_of("loss,cost\ntotal,1\nslight,0\ntotal,9\n")) == 3


@pytest.mark.parametrize(("other", "right"), [("0,5", 226802), ("0.5", 226.802)])
def test_among_semicolons_another_column_does_not_settle_a_point_silently(other, right):
    with pytest.warns(SurefootWarning, match=f"'226.802' in column 'a' is read as {right}"):
        assert table_of(f"a;b\n226.802;{other}\n").numbers("a").tolist() == [right]
