import gzip
import hashlib
import json
import random
import resource
from contextlib import suppress

import pytest

from ace.app.files import reader
from ace.app.files.reader import read_json, read_patch
from ace.schemas.errors import AceError

CLEAN = '{"id":"ä😀","n":1}\n{"id":"b","n":2}\n'
SAVED = {
    "clean": CLEAN.encode(),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n").encode(),
    "powershell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "utf-16 without a bom": CLEAN.encode("utf-16-le"),
    "utf-32": CLEAN.encode("utf-32"),
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip-utf-16": gzip.compress(CLEAN.encode("utf-16")),
}
REFUSED = {
    "empty": (b" \n", "is empty"),
    "cut off": (b'[{"a":\n1', "line 2, column 2: the JSON is cut off"),
    "cut in a string": (b'["ab', "cut off"),
    "binary": (b"\x89PNG\r\n", "not valid text"),
    "nul": (b"[1, 2]\0", "binary data"),
    "duplicate key": (b'[{"x":{"a":1,"a":1}}]', "at /0/x: duplicate key 'a'"),
    "duplicate key on a later line": (b'{}\n\n{"a":1,"a":1}', "line 3, at /: duplicate key"),
    "nan": (b'{"a/b":NaN}', "at /a~1b: NaN is not JSON"),
    "overflow": (b"[1e999]", "beyond"),
    "large integer": (b"[9007199254740992]", "at /0: the number 9007199254740992 is beyond"),
    "large by exponent": (b"[-1e16]", "beyond"),
    "endless integer": (b"[" + b"9" * 100_000 + b"]", "beyond"),
    "lone surrogate": (b'{"a":["\\ud800"]}', "at /a/0: a string holds a lone surrogate"),
    "lone surrogate in a key": (b'{"\\udc00":1}', "lone surrogate"),
    "trailing value": (b"[1] [2]", "line 1: text follows"),
    "trailing comma": (b"[1,\n]", "not JSON"),
    "129 levels": (b"[" * 129 + b"]" * 129, "more than 128 levels"),
    "200,000 levels": (b"[" * 200_000 + b"]" * 200_000, "more than 128 levels"),
    "gzip bomb within the size limit": (gzip.compress(b"[" + b"0," * (5 << 20) + b"0]"), "bomb"),
    "cut-off gzip": (gzip.compress(b"[1, 2, 3]")[:-6], "gzip data is damaged"),
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_gives_the_same_values_and_digest(tmp_path, way):
    (tmp_path / "file").write_bytes(SAVED[way])
    file = read_json(tmp_path / "file")
    assert [item for _, item in file.items] == [{"id": "ä😀", "n": 1}, {"id": "b", "n": 2}]
    assert file.sha256 == hashlib.sha256(CLEAN.encode()).hexdigest()


def test_values_at_the_limits_are_read(tmp_path):
    (tmp_path / "file").write_text('[9007199254740991, 5.0, 0.5, "\\ud83d\\ude00", "\\\\ud800"]')
    assert repr(read_json(tmp_path / "file").value) == repr([2**53 - 1, 5, 0.5, "😀", "\\ud800"])
    (tmp_path / "file").write_text("[" * 128 + "]" * 128)
    assert read_json(tmp_path / "file").value


@pytest.mark.parametrize("fault", REFUSED)
def test_a_refusal_names_the_file_the_place_and_a_remedy(tmp_path, fault):
    content, words = REFUSED[fault]
    (tmp_path / "bad.json").write_bytes(content)
    with pytest.raises(AceError) as refusal:
        read_json(tmp_path / "bad.json")
    assert "bad.json" in refusal.value.problem
    assert words in refusal.value.problem
    assert refusal.value.remedy


@pytest.mark.parametrize("fault", ["200,000 levels", "gzip bomb"])
def test_hostile_input_is_refused_under_a_memory_cap_with_nothing_stored(ace, fault):
    bomb = gzip.compress(b" " * (1 << 24), 6) * 300
    (ace.cwd / "bad.json").write_bytes(bomb if fault == "gzip bomb" else REFUSED[fault][0])

    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 << 30, 2 << 30))

    assert ace("replay", "--observations", "bad.json", preexec_fn=cap).refused("bad.json")
    assert not (ace.cwd / ".ace").exists()


def test_a_patch_keeps_only_the_carriage_returns_of_the_file_that_it_changes(tmp_path):
    of_a_crlf_file, saved_as_crlf = "--- a/f\n-old\r\n", "--- a/f\r\n-old\r\n"
    for text, read in ((of_a_crlf_file, of_a_crlf_file), (saved_as_crlf, "--- a/f\n-old\n")):
        (tmp_path / "patch").write_bytes(text.encode())
        assert read_patch(tmp_path / "patch") == read


def outcome(path):
    try:
        file = read_json(path)
    except AceError as refusal:
        return str(refusal)
    return list(file.items), file.sha256, file.raw_sha256


def test_where_a_file_is_cut_into_pieces_changes_neither_values_nor_refusals(tmp_path, monkeypatch):
    chance, path = random.Random(21), tmp_path / "file"
    parts = ["[", "]", ",", "\r\n", "\n", " ", "12.5e+1", '"ä😀"', '{"a": [1,\r\n 2]}', "NaN", "\r"]
    values = []
    for _ in range(1500):
        some = [chance.choice(parts[6:9]) for _ in range(chance.randrange(4))]
        tokens = chance.choice([["[", ",\r\n".join(some), "]"], [f"{it}\n" for it in some]])
        for _ in range(chance.randrange(3)):
            tokens.insert(chance.randint(0, len(tokens)), chance.choice(parts))
        text = "".join(tokens)
        path.write_bytes(text.encode(chance.choice(["utf-8", "utf-8-sig", "utf-16"])))
        monkeypatch.setattr(reader, "_PIECE_BYTES", 1 << 20)
        whole = outcome(path)
        monkeypatch.setattr(reader, "_PIECE_BYTES", chance.randint(4, 9))
        assert outcome(path) == whole, text
        with suppress(ValueError):
            value = json.loads(text.replace("NaN", "?"))
            values.append(value)
            assert read_json(path).value == value
    assert len(values) > 300
