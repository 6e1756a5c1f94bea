import json
import subprocess
import sys

import pytest

from urc2_tasks.errors import InputError
from urc2_tasks.formats.io import table
from urc2_tasks.formats.read import ReadOptions, read_table

NAMES = ("id", "text", "label")
CLEAN = 'id,text,label\n007,"Café, closed",NA\n8,null,None\n'
EXPECTED = [["007", "8"], ["Café, closed", "null"], ["NA", "None"]]
OBJECTS = [dict(zip(NAMES, row, strict=True)) for row in zip(*EXPECTED, strict=True)]


def cells(path):
    table = read_table(path, NAMES)
    table.refuse([], "")
    return [table.texts(table.find(name)) for name in NAMES]


SAVED = {
    "clean.csv": CLEAN,
    "packed.CSV.GZ": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "cr.csv": CLEAN.replace("\n", "\r"),
    "title.csv": "Round 3, exported in May\n\n" + CLEAN,
    "groups.csv": "Example,,Annotation\n" + CLEAN,
    "sep.csv": "sep=;\nid;text;label\n007;Café, closed;NA\n8;null;None",
    "tabs.csv": "id\ttext\tlabel\n007\tCafé, closed\tNA\n8\tnull\tNone\n",
    "commas.tsv": CLEAN,
    "spaces.csv": ' ID , Text , LABEL \n007 , "Café, closed", NA \n8, null, None\n',
    "gaps.csv": 'id,text,label,\n,,,\n007,"Café, closed",NA,\n  \n8,null,None,\n\n',
    "joined.csv": 'id,text,label\n007,"Café, closed",NA\nid,text,label\n8,null,None\n',
    "lines.jsonl": OBJECTS,
    "lines.json": OBJECTS,
    "array.json": json.dumps(OBJECTS, indent=2),
    "array.jsonl": json.dumps(OBJECTS),
    "wrapped.json.gz": json.dumps({"version": 1, "data": OBJECTS}),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(file, name):
    assert cells(file(name, SAVED[name])) == EXPECTED


@pytest.mark.parametrize(
    "texts",
    [
        ['"He left', "plain", 'a 5" nail'],
        ['"Opens here', "plain", 'closes here"'],
        ['"Hello" she said', '"Whole"', '"'],
    ],
)
def test_lone_quotes_in_a_tab_separated_file_are_text(file, texts):
    content = "id\ttext\tlabel\n" + "".join(f"{n}\t{text}\ta\n" for n, text in enumerate(texts))
    assert cells(file("r.tsv", content))[1] == texts


def test_a_tab_separated_file_from_a_spreadsheet_is_unquoted(file):
    content = 'id\ttext\tlabel\n1\t"two\nlines"\ta\n2\t"say ""hi"""\tb\n'
    assert cells(file("r.tsv", content))[1] == ["two\nlines", 'say "hi"']


def test_lines_count_titles_blank_lines_and_line_breaks_in_texts(file):
    table = read_table(file("r.csv", 'Title\nid,text,label\n1,"a\nb",x\n\n2,c,y\n'), NAMES)
    assert table.lines == [3, 6]


def test_an_unclosed_quote_costs_one_row(file):
    table = read_table(file("r.csv", 'id,text,label\n1,"open,a\n2,fine,b\n3,"also, fine",a\n'), NAMES)
    assert table.texts("text") == ["fine", "also, fine"]
    assert [line for line, _ in table.broken] == [2]


REFUSED = {
    "latin.csv": (b"id,text,label\n" + b"1,a,b\n" * 5000 + b"2,caf\xe9,b\n", "line 5002: not UTF-8"),
    "wide.csv": ("id,text,label\n1,a, b,c\n", "line 2: has 4 cells where the header has 3"),
    "short.csv": ("id,text,label\n1,a\n", "line 2: has 2 cells"),
    "sorted.csv": ("1,a,b\nid,text,label\n2,c,d\n", "line 1: looks like a row"),
    "twice.csv": ("id,text,text\n1,a,b\n", "2 columns named 'text'"),
    "cases.jsonl": ([{"text": "a"}, {"Text": "b"}], "'text' and 'Text' both mean text"),
    "cut.jsonl": ('{"text": "a"}\n{"text": "b\n', "line 2: not valid JSON"),
    "scalar.jsonl": ('{"text": "a"}\n3\n', "line 2: not a JSON object"),
    "cut.json": ('[\n{"text": "a"},\n{"text" "b"}]', "line 3: not valid JSON"),
    "scalar.json": ('[{"text": "a"}, 3]', "item 2: not a JSON object"),
    "deep.jsonl": ('{"text": ' + "[" * 150 + "]" * 150 + "}", "line 1: JSON nested more than 100"),
    "deeper.json": ("[" * 100_000, "nested more than 100"),
    "empty.csv": ("\n\n", "the file is empty"),
    "empty.json": ("", "the file is empty"),
    "text.parquet": ("id,text", "not a whole Parquet file"),
    "book.xls": ("PK", "Save it as one of .csv"),
    "book.xlsx": ("PK", "not a whole Excel workbook"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_fault_is_named_with_its_file_and_place(file, name):
    content, message = REFUSED[name]
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        cells(file(name, content))


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman"])
@pytest.mark.parametrize("name", ["crlf.csv", "array.json"])
def test_another_encoding_is_read_only_when_it_is_named(file, name, encoding):
    path = file(name, SAVED[name].replace(r"\u00e9", "é").encode(encoding))
    with pytest.raises(InputError, match=r"not UTF-8 text.*--encoding"):
        cells(path)
    assert read_table(path, NAMES, ReadOptions(encoding=encoding)).texts("text") == EXPECTED[1]


@pytest.mark.parametrize(
    ("encoding", "message"), [("utf-16", "not UTF-16 text"), ("zip", "no text encoding"), ("x", "no text")]
)
def test_a_wrong_encoding_is_named(file, encoding, message):
    with pytest.raises(InputError, match=message):
        read_table(file("r.csv", CLEAN), NAMES, ReadOptions(encoding=encoding))


def test_missing_and_cut_files_are_named(file, tmp_path):
    packed = file("r.csv.gz", CLEAN)
    packed.write_bytes(packed.read_bytes()[:-9])
    for path, message in (
        (packed, "not a whole gzip"),
        (tmp_path / "no.csv", "No such"),
    ):
        with pytest.raises(InputError, match=message):
            cells(path)


def test_sizes_past_the_limits_are_refused(file, monkeypatch):
    with pytest.raises(InputError, match="line 2: longer than 16,000,000"):
        cells(file("long.csv", "text\n" + "a" * table.MAX_LINE + "a"))
    monkeypatch.setattr(table, "MAX_BYTES", 1000)
    with pytest.raises(InputError, match="more than 1,000 bytes"):
        cells(file("big.csv.gz", CLEAN * 100))


def test_importing_does_not_load_great_expectations():
    code = (
        "import sys; from urc2_tasks.formats import probabilities, rounds, suite, vote_file;"
        "sys.exit('great_expectations' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("separator", ["\t", ","])
def test_a_backslash_may_escape_a_quote(file, separator):
    rows = ["id|text|label", '"1_7"|"plain"|1', r'"2_7"|"a \"silent\", \"dim\" C:\new"|0']
    content = "\n".join(rows).replace("|", separator)
    assert cells(file("r.txt", content))[:2] == [["1_7", "2_7"], ["plain", r'a "silent", "dim" C:\new']]


def test_a_backslash_before_a_closing_quote_is_text(file):
    assert cells(file("r.csv", 'id,text,label\n1,"C:\\",a\n2,"say \\""hi",b\n'))[1] == ["C:\\", 'say \\"hi']


def test_one_stray_quote_leaves_the_other_rows_of_a_quoted_file_unquoted(file):
    rows = [f'"{n}"\t"{text}"\ta\n' for n, text in enumerate(["one", "two", 'a "b" c', "four"])]
    table = read_table(file("r.tsv", "id\ttext\tlabel\n" + "".join(rows)), NAMES)
    assert (table.texts("id"), [line for line, _ in table.broken]) == (["0", "1", "3"], [4])


@pytest.mark.parametrize("name", ["r.tsv", "r.csv"])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_lone_carriage_return_is_part_of_its_text(file, name, end):
    content = end.join(["id,label,text", "1,a,It leaks.\rIt hums.", "2,b,Fine", ""])
    table = read_table(file(name, content.replace(",", "\t" if name == "r.tsv" else ",")), NAMES)
    assert (table.texts("text"), table.lines, table.broken) == (["It leaks.\rIt hums.", "Fine"], [2, 3], [])


@pytest.mark.parametrize(
    "rows", ["label,text\na,It leaks.\nIt hums.\nb,Fine", "text,label\nIt leaks.\nIt hums.,a\nFine,b"]
)
def test_no_part_of_a_text_with_an_unquoted_line_break_is_kept(file, rows):
    table = read_table(file("r.csv", rows), NAMES)
    assert (table.texts("text"), sorted(table.broken_text)) == (["Fine"], [2, 3])


@pytest.mark.parametrize(
    "content",
    [
        "comment,toxic\nwhat a fine day,clean\nyou are a fool,toxic\n",
        "0,1\nwhat a fine day,1\nyou are a fool,0\n",
        "id,0,1\na,0,1\nb,1,0\n",
        "doc,0,1\nd1,0,1\nd2,1,0\n",
        "What did you think of it?,Mood\nwhat a fine day,up\nyou are a fool,down\n",
    ],
)
def test_unusual_headers_are_headers(file, content):
    assert len(read_table(file("r.csv", content), NAMES).rows) == 2
