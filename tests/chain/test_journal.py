import sqlite3
from contextlib import closing

import pytest
from attrs import frozen

from botkit.chain import Journal, JournalError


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
