"""JSON and workbooks with everything that is odd about them, made from a seed. Most of each file is plain."""

import io
import json
import re
import zipfile
from random import Random
from xml.sax.saxutils import escape

COLUMNS = {"id": "text", "amount": "decimal(9,3)", "units": "integer", "on": "date", "at": "timestamp", "more": "json"}
NUMBERS = ["1.5", "1.50", "1.234", "1e2", "1E-2", "-0", "0.1234", "12345678901234567890", "1e999", "20250131"]
WORDS = ["1,5", "1.234", "1,234", "12.50", "1.234,5", "$5", "007", "NA", "", " ", "Total", "é😀", "a\r\nb", "[1, 2]"]
DAYS = ["31/01/2025", "01/02/2025", "01/31/2025 10:15", "2025-02-01T10:00:00Z", "2025-01-31 10:20:30 UTC", "-", "x"]


def source(random: Random) -> dict:
    """The arguments of `desk.read`."""
    columns = COLUMNS | random.choice(
        [
            *[{}] * 3,
            {"amount": "double", "at": "timestamptz"},
            {"amount": "text", "on": "text", "at": "text", "units": "boolean"},
            {"at": {"type": "timestamp", "format": "epoch"}, "amount": {"type": "decimal(9,3)", "format": "base64"}},
        ]
    )
    formats = {"decimal": ",", "date_order": "dmy", "round": True, "nulls": ["-", "#REF!"], "leading_zeros": "refuse"}
    formats["merged"] = random.choice(["once", "repeat"])
    changes = {"kind": "changes", "key": ["id"], "day": "on", "deleted_when": "units::TEXT = '1'"}
    kinds = [{}, {}, {"day": "on"}, changes, changes | {"partial_updates": True}] if columns["on"] == "date" else [{}]
    return {
        "columns": {name: column for name, column in columns.items() if name != "more" or random.random() < 0.5},
        "format": {name: value for name, value in formats.items() if random.random() < 0.3},
        "bad_rows": random.choice(["100%", "100%", "100%", "2"]),
        "zone": random.choice(["UTC", "Asia/Kolkata"]),
        **random.choice(kinds),
    }


def json_file(random: Random) -> str:
    texts = [json.dumps(text, ensure_ascii=random.random() < 0.5) for text in [*WORDS, *DAYS, "\0", 'a"\\']]
    nested = ['{"a": [1.10, "\\u00e9", null]}', "[]", "true", "null", "NaN", "-Infinity"]
    values = random.sample([*NUMBERS, *texts, *nested], 5)
    values += random.choice([*[[]] * 12, ['"\\ud83d"'], ["[" * 70 + "]" * 70], ['{"a": 1, "a": 2}']])
    is_lines = random.random() < 0.7
    broken = ["", " ", "{", '{"id": 1},{"id": 2}', '{"id": 1, "id": 2}', '{"id": 01}'] if is_lines else []
    others = random.sample(["{}", "null", "[1]", '"a"', '{"late": 1}', '{"Amount": 2}', ' {"id": "b"} ', *broken], 2)

    def record(n):
        usual = [f'"o{n}"', "1.5", "2", '"2025-01-31"', '"2025-01-31 10:00:00"', '{"n": 1}']
        if n and random.random() < 0.1:
            return random.choice(others)
        fields = [
            f'"{key}": {random.choice(values) if random.random() < 0.15 else value}'
            for key, value in zip(COLUMNS, usual, strict=True)
            if not n or random.random() < 0.95
        ]
        return "{" + ", ".join(random.sample(fields, len(fields))) + "}"

    records = [record(n) for n in range(random.randint(2, 40))]
    if is_lines:
        return random.choice(["\n", "\r\n"]).join(records) + random.choice(["", "\n"])
    return random.choice(["[%s]", '{"data": [%s], "next": null}']) % ",\n".join(records)


MAIN = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
RELATIONS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
SERIALS = ["0", "0.5", "59", "60", "61", "-1", "45688.999999999", "45688.00001", "45688.123456", "3000000", "4.5688e4"]
RICH = '<r><t>a</t></r><r><rPr><b/></rPr><t xml:space="preserve"> b</t></r><rPh sb="0" eb="1"><t>c</t></rPh>'
STRINGS = [
    *(f"<t>{escape(text)}</t>" for text in [*COLUMNS, *WORDS, *DAYS, "a & <b>", "_x000D_", "_x005F_x000D_", "#REF!"]),
    *("<t>&#233;&#13;</t>", "<t/>", '<t xml:space="preserve"> a </t>', RICH),
]
CELLS = [
    *(f"{style}><v>{number}</v></c>" for number in [*NUMBERS, "7", "0.30000000000000004"] for style in ("", ' s="2"')),
    *(f' s="{style}" t="n"><v>{serial}</v></c>' for serial in SERIALS for style in (1, 3)),
    *(f' t="s"><v>{n}</v></c>' for n in range(len(STRINGS))),
    *(f' t="inlineStr"><is>{string}</is></c>' for string in STRINGS),
    *(f' t="e"><f>1/0</f><v>{error}</v></c>' for error in ("#REF!", "#N/A", "#DIV/0!")),
    *(' t="b"><v>1</v></c>', ' t="d"><v>2025-01-31T10:00:00</v></c>', ' s="1"/>', "><v/></c>", ' cm="1"><v>3</v></c>'),
    *(' t="str"><f>A1&amp;"/>"</f><v>a&lt;b</v></c>', ' t="str"><f>""</f><v></v></c>', "><is><t>a</t></is></c>"),
    *('><f t="shared" si="0"/><v>4</v></c>', "><f>1-1</f><v>0</v></c>", "><f>1+1</f></c>", "><f>1</f><v> 0</v></c>")
    * 3,
]
DAMAGE = ["><v>x</v></c>", ' t="s"><v>999</v></c>', "><v>1</c>", ' t="str"><v>&x;</v></c>', "><f>&</f><v>1</v></c>"]


def workbook(random: Random, prologue: str = "") -> bytes:
    """`prologue` goes before the root of the sheet and of the strings."""
    cells = random.sample(CELLS, 6) + random.choice([*[[]] * 40, *([cell] for cell in DAMAGE)])
    usual = [' t="inlineStr"><is><t>a</t></is></c>', "><v>1.5</v></c>", "><v>2</v></c>", ' s="1"><v>45688</v></c>']
    usual += [' s="1"><v>45688.25</v></c>', "><v>3</v></c>", None, ' s="1"/>']
    word = ' t="inlineStr"><is><t>%s</t></is></c>'
    others = [[], [' s="1"/>'], [word % " "], [word % "Total", "><v>9</v></c>"]]
    rows = [[word % "Sales"], []] * random.randint(0, 1) + [[f' t="s"><v>{n}</v></c>' for n in range(len(COLUMNS))]]
    for _ in range(random.randint(1, 40)):
        row = [random.choice([*cells, None]) if random.random() < 0.1 else cell for cell in usual]
        rows.append(random.choice(others) if random.random() < 0.05 else row)
    rows += random.choices(others, k=random.randint(0, 2))
    letters, number, data = random.choice(["ABCDEFGH", ["B", "C", "D", "E", "F", "G", "Z", "AA"]]), 0, ""
    for row in rows:
        number += random.choices([1, 2, 0, 2**20], [900, 50, 2, 1])[0] or int(not number)
        named = [f'<c r="{letter}{number}"{cell}' for letter, cell in zip(letters, row, strict=False) if cell]
        attributes = random.choice(["", ' spans="1:8"', ' hidden="1" ht="12.5"'])
        whole = f'<row r="{number}"{attributes}>{"".join(named)}</row>'
        rare = [f"<!-- </row>{whole * 9} -->", f"\n{whole}", whole.replace(f'<row r="{number}"', "<row")]
        rare += [whole.replace(f' r="{letters[1]}{number}"', ""), whole.replace(f'r="{letters[0]}', 'r="E')]
        data += random.choices([whole, *rare], [1000, 3, 10, 10, 10, 2])[0]
    top, column = random.randint(1, 20), random.choice(letters)
    merges = random.choice(["", "", "", f'<mergeCells><mergeCell ref="{column}{top}:{column}{top + 9}"/></mergeCells>'])
    package, sheets = "http://schemas.openxmlformats.org/package/2006", "application/vnd.openxmlformats-officedocument"
    strings = "".join(f"<si>{string}</si>" for string in STRINGS)
    parts = {
        "[Content_Types].xml": f"""<Types xmlns="{package}/content-types">
            <Override PartName="/xl/workbook.xml" ContentType="{sheets}.spreadsheetml.sheet.main+xml"/>
            <Override PartName="/xl/strings.xml" ContentType="{sheets}.spreadsheetml.sharedStrings+xml"/></Types>""",
        "xl/_rels/workbook.xml.rels": f"""<Relationships xmlns="{package}/relationships">
            <Relationship Id="one" Type="{RELATIONS}/worksheet" Target="sheet.xml"/></Relationships>""",
        "xl/workbook.xml": f"""<workbook {MAIN} xmlns:r="{RELATIONS}"><workbookPr date1904="{random.randint(0, 1)}"/>
            <sheets><sheet name="A" sheetId="1" r:id="one"/></sheets>
            <calcPr fullCalcOnLoad="{random.randint(0, 1)}"/></workbook>""",
        "xl/styles.xml": f"""<styleSheet {MAIN}><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
            <cellXfs><xf/><xf numFmtId="22"/><xf numFmtId="164"/><xf numFmtId="46"/></cellXfs></styleSheet>""",
        "xl/strings.xml": f"{prologue}<sst {MAIN}>{strings}</sst>",
        "xl/sheet.xml": f"""{prologue}<worksheet {MAIN}><dimension ref="A1"/>
            <sheetData>{data}</sheetData>{merges}</worksheet>""",
    }
    for name in ("xl/strings.xml", "xl/sheet.xml") if random.random() < 0.2 else ():
        parts[name] = re.sub(r"<(/?)(?=\w)", r"<\1x:", parts[name]).replace("xmlns=", "xmlns:x=")
    with zipfile.ZipFile(saved := io.BytesIO(), "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, text)
    return saved.getvalue()
