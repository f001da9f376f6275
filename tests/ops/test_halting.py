"""`halt` and `resume`, beside a bot in this process."""

import errno
import json
import os
import socket
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trio

from botkit import Actor, Supervisor
from botkit.chain import JournalError
from botkit.ops import CommandFailed, control, essentials, run_command, start
from tests.ops.orders import halt, resume, starts_halted
from tests.ops.toy import Essentials, OrderBook, in_process, invocation, toy

DAMAGE = {
    "empty": lambda path: path.write_text(""),
    "truncated": lambda path: path.write_text('{"id": "a'),
    "null": lambda path: path.write_text("null"),
    "a list": lambda path: path.write_text("[1]"),
    "wrong shape": lambda path: path.write_text('{"order": 7, "supervisors": [3]}'),
    "nested": lambda path: path.write_text("[" * 100_000),
    "a folder": Path.mkdir,
    "a pipe": os.mkfifo,
    "a loop": lambda path: path.symlink_to(path),
}


def failing(number):
    def fail(*_, **__):
        raise OSError(number, os.strerror(number))

    return fail


@pytest.mark.parametrize("damage", DAMAGE)
async def test_halt_goes_on_past_damaged_state_files(damage):
    bot = toy(book := OrderBook(["old offer"]))
    for name in ("status.json", "order.json", "latches.json", "lock"):
        DAMAGE[damage](invocation(bot).folder.path / name)
    assert (await halt(bot), book.offers) == (0, [])
    assert await starts_halted(bot)


@pytest.mark.parametrize("name", ["order.json", "latches.json"])
@pytest.mark.parametrize("damage", DAMAGE)
async def test_a_damaged_latch_or_order_counts_as_a_halt(name, damage):
    bot = toy(OrderBook())
    DAMAGE[damage](invocation(bot).folder.path / name)
    assert name in invocation(bot).folder.halt_reason()
    assert await starts_halted(bot)
    stuck = damage == "a folder"  # which nothing deletes, and `resume` says so
    assert (await resume(bot), await starts_halted(bot)) == (int(stuck), stuck)


async def test_an_old_resume_does_not_lift_a_later_halt_when_the_status_is_lost():
    folder = invocation(bot := toy(OrderBook())).folder
    await resume(bot)
    folder.latches()["making"] = "unsafe"
    (folder.path / "status.json").write_text("")
    assert await starts_halted(bot)


async def test_a_folder_of_the_first_release_keeps_its_halt():
    folder = invocation(bot := toy(OrderBook())).folder
    (folder.path / "lock").touch()
    folder.write("order.json", {"id": "1", "order": "halt", "reason": "old"})
    folder.write("status.json", {"order": "1", "supervisors": []})
    folder.write("latches.json", {"making": "old"})
    assert (folder.halt_reason(), await starts_halted(bot)) == ("old", True)
    assert (await resume(bot), await starts_halted(bot)) == (0, False)


@pytest.mark.parametrize("depth", ["shallow", "d" * 200])
async def test_on_a_full_disk_halt_and_resume_reach_the_bot(depth, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / depth))
    bot = toy(book := OrderBook())
    async with in_process(bot):
        monkeypatch.setattr(os, "fsync", failing(errno.ENOSPC))
        assert (await halt(bot), book.offers) == (0, [])
        assert await resume(bot) == 0
        while not book.offers:
            await trio.sleep(0.01)
        assert await halt(bot) == 0
    assert await starts_halted(bot)


async def test_a_halt_on_a_read_only_disk_is_stored_once_it_can_be(monkeypatch):
    folder = invocation(bot := toy(book := OrderBook())).folder
    async with in_process(bot):
        with monkeypatch.context() as disk:
            for module in ("orders", "latches"):
                disk.setattr(f"botkit.ops.{module}.record_halt", failing(errno.EROFS))
            disk.setattr(os, "fsync", failing(errno.EROFS))
            assert (await halt(bot), book.offers, folder.halt_reason()) == (0, [], None)
        while folder.halt_reason() != "asked":
            await trio.sleep(0.05)


async def test_without_sockets_orders_go_by_file_and_with_neither_it_starts_halted(monkeypatch):
    monkeypatch.setattr(control, "listening", failing(errno.EOPNOTSUPP))
    bot = toy(book := OrderBook())
    async with in_process(bot):
        assert (await halt(bot), book.offers) == (0, [])
        assert await resume(bot) == 0
    monkeypatch.setattr(os, "fsync", failing(errno.EROFS))
    assert await starts_halted(bot)


async def test_halt_never_trusts_a_stale_status():
    folder = invocation(bot := toy(OrderBook())).folder
    async with in_process(bot):
        assert await halt(bot) == 0
        await trio.sleep(2 * control.POLL_SECONDS)
    assert json.loads((folder.path / "status.json").read_text())["supervisors"][0]["latched"]
    with folder.lock():  # as a bot that no longer answers would
        assert await halt(bot, timeout=0.3) == 1


async def test_halt_fails_while_the_clean_up_does_and_a_deleted_lock_file_lets_no_one_in():
    bot = toy(book := OrderBook(cancels_work=False))
    async with in_process(bot):
        (invocation(bot).folder.path / "lock").unlink()
        assert await halt(bot, timeout=0.3) == 1
        with pytest.raises(CommandFailed), invocation(bot).folder.lock(wait_seconds=0):
            pass
        book.cancels_work = True
        assert await halt(bot) == 0


async def test_two_halts_at_once_both_learn_of_the_clean_up():
    bot, codes = toy(book := OrderBook(cancels_work=False)), []

    async def operator():
        codes.append(await halt(bot))

    async with in_process(bot), trio.open_nursery() as nursery:
        nursery.start_soon(operator)
        nursery.start_soon(operator)
        await trio.sleep(0.1)
        book.cancels_work = True
    assert codes == [0, 0]


async def test_halt_waits_for_every_copy_that_shares_the_folder():
    first, second = OrderBook(), OrderBook(cancels_work=False)
    bot = toy(first, shared=lambda _: True)
    async with in_process(bot), in_process(toy(second, shared=lambda _: True)):
        assert await halt(bot, timeout=0.3) == 1
        second.cancels_work = True
        assert (await halt(bot), first.offers, second.offers) == (0, [], [])


async def test_neither_junk_on_the_socket_nor_a_failing_health_stops_the_control_loop():
    class Unwell(Actor):
        def health(self):
            raise ZeroDivisionError

    folder = invocation(bot := toy(book := OrderBook(), Unwell)).folder
    async with in_process(bot):
        os.chdir(folder.path)
        (path,) = Path().glob("*.sock")
        for junk in (b"", b"\xff\n", b"[" * 9999 + b"\n", b'{"order": "halt"}\n'):
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(str(path))
                client.sendall(junk)
        await trio.sleep(2 * control.POLL_SECONDS)
        assert book.offers
        assert (await halt(bot), book.offers) == (0, [])


async def test_without_a_state_folder_halt_cancels_but_claims_nothing(tmp_path):
    (tmp_path / "state").write_text("a file in the folder's place")
    assert (await halt(toy(book := OrderBook(["offer"]))), book.offers) == (1, [])


async def test_on_a_corrupt_journal_halt_cancels_but_claims_nothing_and_start_refuses():
    bot = toy(book := OrderBook(["offer"]))
    (journal := invocation(bot).folder.path / "journal.db").write_bytes(b"\xff" * 4096)
    assert (await halt(bot), book.offers) == (1, [])
    await resume(bot)
    with pytest.raises(JournalError):
        await start(invocation(bot))
    assert (book.offers, journal.read_bytes()) == ([], b"\xff" * 4096)


@pytest.mark.parametrize("typo", ["spreadBps: ten", "spredBps: 10"])
def test_a_typo_in_a_strategy_setting_does_not_defeat_halt(typo):
    @asynccontextmanager
    async def build_cleanup(settings, folder):
        yield Supervisor("another name", cleanup=book.cancel)

    Path("toy.yaml").write_text(f"makerName: ann\n{typo}")
    book = OrderBook(["offer"])
    assert run_command(toy(book), ["halt", "-c", "toy.yaml"]) == 2
    bot = toy(book, load_essentials=essentials(Essentials), build_cleanup=build_cleanup)
    assert (run_command(bot, ["halt", "-c", "toy.yaml"]), book.offers) == (0, [])
    assert trio.run(starts_halted, toy(book, identity=lambda _: "ann"))
    assert run_command(bot, ["resume", "-c", "toy.yaml"]) == 0
    assert not trio.run(starts_halted, toy(book, identity=lambda _: "ann"))
