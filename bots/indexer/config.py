"""The indexer's settings, which are all environment variables."""

import re
from collections.abc import Mapping
from difflib import get_close_matches
from math import inf
from pathlib import Path
from typing import Annotated, Any

from attrs import fields, frozen

from botkit import config
from botkit.chain import RpcLimits
from botkit.config import ConfigError, EthAddress, Secret, Url, setting
from bots.indexer.cow.chains import CHAINS, Chain
from bots.indexer.cow.contracts import ADAPTER_FACTORIES, ADAPTER_TYPES, SHED_FACTORIES

_IGNORED = re.compile(r"DATABASE_SCHEMA|\w+_WS_RPC_URL|MAX_\w+_(PER_BLOCK|CONCURRENCY)_\d+")


def _database_url(text: str) -> Secret:
    if not re.match(r"(postgres|postgresql(\+psycopg)?)://|sqlite:///[^:]", text):
        raise ValueError("must start with postgres://, postgresql:// or sqlite:///")
    return Secret(text)


def _name(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,64}", text, re.ASCII):
        raise ValueError("must be letters, digits, - and _")
    return text


def _adapter(name: str, variable: str) -> Any:
    return setting(ADAPTER_TYPES[name], env=f"AAVE_{variable}_ADAPTERS")


@frozen(kw_only=True)
class General:
    """The settings that hold for every chain."""

    database_url: Annotated[Secret, _database_url] | None = setting(None, env="DATABASE_URL")
    name: Annotated[str, _name] | None = setting(None, env="INDEXER_NAME")
    api_only: bool = setting(False, env="INDEXER_API_ONLY")
    max_lag_seconds: int = setting(300, env="READINESS_MAX_LAG_SECONDS", least=1)
    requests_per_second: int = setting(5, env="ORDERBOOK_REQUESTS_PER_SECOND", least=1, most=10**9)
    shed_factories: tuple[EthAddress, ...] = setting(SHED_FACTORIES, env="COWSHED_FACTORIES")
    adapter_factories: tuple[EthAddress, ...] = setting(ADAPTER_FACTORIES, env="AAVE_FACTORIES")
    repay: tuple[EthAddress, ...] = _adapter("RepayWithCollateral", "REPAY")
    collateral_swap: tuple[EthAddress, ...] = _adapter("CollateralSwap", "COLLATERAL_SWAP")
    debt_swap: tuple[EthAddress, ...] = _adapter("DebtSwap", "DEBT_SWAP")

    @property
    def adapter_types(self) -> dict[bytes, str]:
        lists = zip(ADAPTER_TYPES, (self.repay, self.collateral_swap, self.debt_swap), strict=True)
        return {address: name for name, addresses in lists for address in addresses}


@frozen(kw_only=True)
class ChainConfig:
    """The settings of one chain that is on. The first of `rpc_urls` is the main one."""

    chain: Chain
    rpc_urls: tuple[Secret, ...]
    orderbook_url: Secret
    start_block: int
    limits: RpcLimits


@frozen
class Config:
    """All the settings. `ignored` names those that are set, and mean nothing to this indexer."""

    general: General
    chains: tuple[ChainConfig, ...]
    max_lag_seconds: Mapping[int, int]
    ignored: tuple[str, ...] = ()

    @property
    def uses_postgres(self) -> bool:
        url = self.general.database_url
        return url is not None and url.reveal().startswith("postgres")


def _variables_of(chain: Chain) -> Any:
    """The settings class of one chain, whose variables have that chain's name or id."""
    prefix = chain.name.upper()
    default_book = Secret(f"https://api.cow.fi/{chain.slug}")

    @frozen(kw_only=True)
    class Variables:
        rpc_url: Url | None = setting(None, env=f"{prefix}_RPC_URL")
        fallbacks: tuple[Url, ...] = setting((), env=f"{prefix}_FALLBACK_RPC_URLS")
        orderbook_url: Url = setting(default_book, env=f"{prefix}_ORDERBOOK_URL")
        start_block: int = setting(
            chain.start_block, env=f"{prefix}_START_BLOCK", least=0, most=2**53
        )
        log_blocks: int = setting(10_000, env=f"ETH_GET_LOGS_BLOCK_RANGE_{chain.id}", least=1)
        calls_per_second: int | None = setting(None, env=f"{prefix}_RPC_CALLS_PER_SECOND", least=1)
        batch_calls: int = setting(500, env=f"{prefix}_RPC_BATCH_CALLS", least=1)
        max_lag: int | None = setting(None, env=f"READINESS_MAX_LAG_SECONDS_{chain.id}", least=1)

    return Variables


def load(path: Path | None, environ: Mapping[str, str]) -> Config:
    """Read the settings from the environment, over a file of `NAME=value` lines if there is one.

    Raises `ConfigError`, which lists every problem.
    """
    in_file = config.read_variables(path, environ) if path else {}
    variables = {**in_file, **{name: value for name, value in environ.items() if value.strip()}}
    sections = [General, *map(_variables_of, CHAINS)]
    parsed = list[Any]()
    problems = list[str]()
    for section in sections:
        try:
            parsed.append(config.parse(section, None, variables))
        except ConfigError as error:
            problems += error.problems
    known = [field.metadata["env"] for section in sections for field in fields(section)]
    ignored = tuple(name for name in variables if _IGNORED.fullmatch(name))
    for name in in_file.keys() - {*known, *ignored}:  # the file may serve other programs too
        for guess in get_close_matches(name.upper(), known, n=1, cutoff=0.9):
            problems.append(f"{path}: {name} is not a setting; did you mean {guess}?")
    if problems:
        raise ConfigError(*problems)
    general, *others = parsed
    pairs = list(zip(CHAINS, others, strict=True))
    chains = tuple(
        ChainConfig(
            chain=chain,
            rpc_urls=(given.rpc_url, *given.fallbacks),
            orderbook_url=given.orderbook_url,
            start_block=given.start_block,
            limits=RpcLimits(
                calls_per_second=given.calls_per_second or inf,
                batch_calls=given.batch_calls,
                log_blocks=given.log_blocks,
            ),
        )
        for chain, given in pairs
        if given.rpc_url
    )
    lags = {chain.id: given.max_lag or general.max_lag_seconds for chain, given in pairs}
    return Config(general, chains, lags, ignored)
