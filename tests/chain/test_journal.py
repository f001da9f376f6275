"""The journal's file: what it keeps, and what can be read of a damaged one."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from attrs import frozen

from botkit.chain import Journal, JournalError
from botkit.chain.journal import salvaging


@frozen
class Record:
    key: bytes
    amount: int


def test_records_outlive_the_process_exactly(tmp_path):
    record = Record(b"\x00\xff", 2**256 - 1)
    with Journal(tmp_path / "j.db") as journal:
        journal.section("things", Record).commit("a", record)
    with Journal(tmp_path / "j.db") as journal:
        assert dict(journal.section("things", Record)) == {"a": record}
    assert (tmp_path / "j.db").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("write", ["commit", "note"])
def test_a_key_that_a_restart_would_change_is_refused(tmp_path, write):
    with Journal(tmp_path / "j.db") as journal:
        things = journal.section("things", Record)
        with pytest.raises(TypeError, match="must be a str"):
            getattr(things, write)(3, Record(b"", 1))
        assert not things


def test_a_scratch_journal_sees_a_live_one_and_never_changes_it(tmp_path):
    with Journal(tmp_path / "j.db") as journal:
        journal.section("things", Record).commit("a", Record(b"", 1))
        with Journal(tmp_path / "j.db", scratch=True) as scratch:
            assert "a" in scratch.section("things", Record)
            scratch.section("things", Record).forget("a")
    with Journal(tmp_path / "j.db") as journal:
        assert "a" in journal.section("things", Record)


def test_a_newer_format_is_refused(tmp_path):
    with closing(sqlite3.connect(tmp_path / "j.db")) as db:
        db.execute("PRAGMA user_version = 3")
    with pytest.raises(JournalError, match="newer botkit"):
        Journal(tmp_path / "j.db")


def test_a_damaged_file_is_refused_and_left_as_it_is(tmp_path):
    (tmp_path / "j.db").write_text("not a database, but somebody's " * 20)
    with pytest.raises(JournalError, match="cannot open"):
        Journal(tmp_path / "j.db")
    assert "somebody" in (tmp_path / "j.db").read_text()


def filled(path, count=300):
    with Journal(path) as journal:
        for number in range(count):
            journal.section("things", Record).note(str(number), Record(bytes(50), number))
    return path


def truncate(path):
    path.write_bytes(path.read_bytes()[:-4096])


def spoil_a_page(path):
    content = path.read_bytes()
    start = content.index(b'"amount": 150}') // 4096 * 4096
    path.write_bytes(content[:start] + b"\xff" * 4096 + content[start + 4096 :])


def running(statement):
    def spoil(path):
        with closing(sqlite3.connect(path, isolation_level=None)) as db:
            db.execute(statement)

    return spoil


@pytest.mark.parametrize(
    ("spoil", "at_least"),
    [
        (truncate, 250),
        (spoil_a_page, 250),
        (running("UPDATE records SET value = '{' WHERE key = '7'"), 299),
        (running("UPDATE records SET value = '[]' WHERE key = '7'"), 299),
        (running("PRAGMA user_version = 3"), 300),
        (running("DROP TABLE records"), 0),
        (lambda path: path.write_bytes(b"\xff" * 4096), 0),
    ],
)
def test_an_emergency_reads_what_is_left_of_a_damaged_journal(spoil, at_least, tmp_path):
    spoil(path := filled(tmp_path / "j.db"))
    before = path.read_bytes()
    with pytest.raises(JournalError), Journal(path) as journal:
        journal.section("things", Record)
    with salvaging() as damage, Journal(path) as journal:
        things = journal.section("things", Record)
        assert len(things) >= at_least
        assert all(record.amount == int(key) for key, record in things.items())
        things.note("cancel", Record(b"", 0))
        with pytest.raises(JournalError):
            things.commit("offer", Record(b"", 0))
        assert ("cancel" in things, damage) == (True, [journal.damage])
    assert path.read_bytes() == before


@pytest.mark.parametrize("trouble", ["read-only", "emptied"])
def test_an_emergency_reads_a_killed_bots_log_without_writing(trouble, tmp_path, monkeypatch):
    def connect(database, **options):
        if database != ":memory:":
            raise sqlite3.OperationalError("disk I/O error")
        return real_connect(database, **options)

    real_connect, killed = sqlite3.connect, tmp_path / "killed"
    (tmp_path / "live").mkdir()
    with Journal(tmp_path / "live/j.db") as journal:
        journal.section("things", Record).commit("a", Record(b"", 1))
        shutil.copytree(tmp_path / "live", killed)
    if trouble == "emptied":
        (killed / "j.db").write_bytes(b"")
    else:
        monkeypatch.setattr(sqlite3, "connect", connect)
    before = {path: path.read_bytes() for path in killed.iterdir()}
    with salvaging(), Journal(killed / "j.db") as journal:
        assert (list(journal.section("things", Record)), journal.damage) == (["a"], None)
    assert {path: path.read_bytes() for path in killed.iterdir()} == before


def test_only_a_commit_waits_for_the_disk_and_only_one_note_for_a_lock(tmp_path):
    waits = []

    with Journal(tmp_path / "j.db") as journal:
        things, db = journal.section("things", Record), journal._db

        class Spy:
            def execute(self, statement, *values):
                if statement == "BEGIN":
                    (synced,) = db.execute("PRAGMA synchronous").fetchone()
                    (patience,) = db.execute("PRAGMA busy_timeout").fetchone()
                    waits.append(("disk" if synced >= 2 else "") + ("lock" if patience else ""))
                return db.execute(statement, *values)

            __enter__, __exit__, close = db.__enter__, db.__exit__, db.close

        journal._db = Spy()
        things.commit("a", Record(b"", 1))
        with closing(sqlite3.connect(tmp_path / "j.db")) as other:
            other.execute("BEGIN IMMEDIATE")
            things.note("b", Record(b"", 2))
            things.forget("a")
        things.note("c", Record(b"", 3))
        things.note("d", Record(b"", 4))
        things.commit("e", Record(b"", 5))
    assert waits == ["disklock", "lock", "", "", "lock", "disklock"]


def test_many_records_are_committed_all_or_none(tmp_path):
    first = {str(number): Record(b"", number) for number in range(3)}
    with Journal(tmp_path / "j.db") as journal:
        things = journal.section("things", Record)
        things.commit_all(first)
        with closing(sqlite3.connect(tmp_path / "j.db")) as db:
            db.execute(
                "CREATE TRIGGER full BEFORE INSERT ON records WHEN new.key = 'last'"
                " BEGIN SELECT RAISE(FAIL, 'the disk is full'); END"
            )
        with pytest.raises(JournalError):
            things.commit_all({"0": None, "1": Record(b"", 9), "last": Record(b"", 9)})
        assert dict(things) == first
        things.commit_all({"2": None})
    with Journal(tmp_path / "j.db") as journal:
        assert dict(journal.section("things", Record)) == {"0": first["0"], "1": first["1"]}
