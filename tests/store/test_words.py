import sqlite3
import unicodedata
from contextlib import closing

import pytest

from hardwon.store.word_index import SCHEMA, SIZE_BITS, Entries, index, split, stems


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Run `uv_sync --all`, then RUN it.", ["run", "uv", "sync", "all", "then", "it"]),
        ("maxRetries", ["maxretries", "max", "retries"]),
        ("Café Straße Łódź İzmir Sørensen", ["cafe", "strasse", "lodz", "izmir", "sorensen"]),
        ("ＡＰＩ ﬁle", ["api", "file"]),
        ("soft\u00adhyphen zero\u200bwidth", ["softhyphen", "zero", "width"]),
        ("数据库", ["数据", "据库", "数", "据", "库"]),
        ("Kafkaの鍵、データ", ["kafka", "の鍵", "鍵", "デー", "ータ"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("\x00\x01\x02 \ud800 🙂", []),
    ],
)
def test_split(text, expected):
    assert split(text) == expected


@pytest.mark.parametrize("text", ["Việt Nam", "데이터 백업", "ガイド"])
def test_decomposed_text_splits_like_composed(text):
    assert split(unicodedata.normalize("NFD", text)) == split(text)


@pytest.fixture
def db():
    with closing(sqlite3.connect(":memory:")) as opened:
        opened.executescript(SCHEMA)
        yield opened


def test_english_words_are_stemmed_and_others_lose_only_a_plural(db):
    whole = ["e1234567x", "k8s", "миграции", "x" * 18 + "ing", "a"]
    cut = {"migrating": "migrat", "uuid4s": "uuid4"}
    assert stems(db, [*cut, *whole]) == cut | {word: word for word in whole}


def test_entries_add_up_over_writes_and_keep_to_the_mask(db):
    for doc, text in enumerate(["Migrate it.", "Migrations, migraines.", "Migrating."], 1):
        index(db, [(doc, "", "", text)])

    def docs(term, mask):
        return [entry >> SIZE_BITS for entry in Entries(db, [term], mask).of([term])]

    assert docs("migrat", b"\0\1\1\1") == [1, 2, 3]
    assert docs("migrat", b"\0\2\1") == [2]
    assert sorted(docs("migra*", b"\0\1\1\1")) == [1, 2, 3]


def test_a_limit_counts_only_distinct_entries_of_the_mask(db):
    index(db, [(doc, "", "", "Build cache.") for doc in range(1, 101)])
    mask = bytes(doc % 7 == 0 for doc in range(90))
    for terms in (["build"], ["build", "cach"]):
        for most in (0, 1, 5, 12, 13, None):
            found = Entries(db, terms, mask).of(terms, most)
            assert [entry >> SIZE_BITS for entry in found] == [*range(7, 90, 7)][:most]


@pytest.mark.parametrize("damage", ["x'010203'", "'text'", "NULL"])
@pytest.mark.parametrize("term", ["word", "wor*"])
def test_damaged_entries_are_reported_as_damage(db, damage, term):
    db.execute(f"INSERT INTO words VALUES ('word', {damage})")
    with pytest.raises(sqlite3.DatabaseError):
        Entries(db, [term], b"\0\1").of([term])
