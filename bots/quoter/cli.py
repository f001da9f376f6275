"""`botkit quoter`."""

from argparse import ArgumentParser
from functools import partial
from typing import Any

from botkit.abi import from_hex
from botkit.ops import Bot, Command, Flag, add_start_options
from bots.quoter import config
from bots.quoter.commands import market_halt, plan, report
from bots.quoter.commands.cycle import run_strategy
from bots.quoter.commands.halt import confirm_halt
from bots.quoter.commands.invalidate import invalidate
from bots.quoter.commands.reload import reload
from bots.quoter.commands.requests import answer
from bots.quoter.commands.setup_check import setup_check
from bots.quoter.commands.status import status
from bots.quoter.display import illustrate
from bots.quoter.ledger import folder_name
from bots.quoter.tree import build, build_cleanup


def _monitor_option(parser: ArgumentParser) -> None:
    parser.add_argument("--monitor", action="store_true", help="go on until SIGTERM or SIGINT")


def _strategy_options(parser: ArgumentParser) -> None:
    _monitor_option(parser)
    add_start_options(parser)


def _group_option(parser: ArgumentParser) -> None:
    def group_id(text: str) -> bytes:
        return from_hex(text, 32)

    parser.add_argument("group", nargs="?", type=group_id, help="a group id (default: all)")


def _identity(settings: config.Essentials) -> str:
    """A read-only copy has a state folder of its own, so that it can run beside the real one."""
    return folder_name(settings) + ("-readonly" if settings.identity.readonly else "")


def _use_signer(name: str) -> dict[str, str]:
    return {"KEY_STORAGE_METHOD": name}


bot: Bot[Any] = Bot(
    name="quoter",
    summary="Make a market on Morpho Midnight.",
    load=config.load,
    identity=_identity,
    build=build,
    load_essentials=config.load_essentials,
    build_cleanup=build_cleanup,
    confirm_halt=confirm_halt,
    answer=answer,
    sandbox="bots.quoter.sandbox:QuoterSandbox",
    illustrate=illustrate,
    flags=[
        Flag("--readonly", "load no key; say what would be sent", sets=config.NO_KEY),
        Flag(
            "--private-key",
            "other users can see a flag, so prefer the variable",
            "MAKER_PRIVATE_KEY",
            _use_signer("private-key"),
        ),
        Flag(
            "--keystore",
            "sign with an encrypted keystore",
            "KEYSTORE_PATH",
            _use_signer("keystore"),
        ),
        Flag("--password", "its password", "KEYSTORE_PASSWORD", {"KEYSTORE_INTERACTIVE": "false"}),
        Flag("--interactive", "ask for its password", sets={"KEYSTORE_INTERACTIVE": "true"}),
        Flag("--aws", "sign with AWS KMS", sets=_use_signer("aws")),
    ],
    commands=[
        *market_halt.COMMANDS,
        Command("reload", "apply an edited strategy to the running quoter", reload, emergency=True),
        Command("status", "show the state, offers, fills and costs", status, emergency=True),
        Command(
            "report", "show volume, positions, profit and costs", report.report, report.add_options
        ),
        Command("setup-check", "check that the maker can quote", setup_check, _monitor_option),
        Command(
            "plan", "draw the ladder that the settings would quote", plan.plan, plan.add_options
        ),
        *(
            Command(
                name,
                f"run one {name} cycle",
                partial(run_strategy, name),
                _strategy_options,
                publishes=True,
            )
            for name in ("ladder", "bootstrap")
        ),
        Command(
            "invalidate",
            "cancel every offer of the maker's",
            invalidate,
            _group_option,
            emergency=True,
        ),
    ],
)
