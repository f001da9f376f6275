"""Reads a PostgreSQL `DATABASE_URL`, as hosts and other tools hand them out."""

import re
from urllib.parse import parse_qs, unquote

import sqlalchemy as sa

from botkit.config import ConfigError

# Unlike SQLAlchemy's pattern, this one allows several hosts, and a password that was not escaped.
_URL = re.compile(
    r"[\w+]+://(?:(?P<user>[^:/]*)(?::(?P<password>.*?))?@)?"
    r"(?P<hosts>[^/?@]*)(?:/(?P<database>[^?]*))?(?:\?(?P<query>.*))?"
)
_HOST = re.compile(r"(?:\[(?P<ipv6>[^]]+)]|(?P<name>[^:\[\]]*))(?::(?P<port>[0-9]{0,5}))?")
_FOR_OTHER_CLIENTS = (  # they tune another driver's pool, or tell a host who is calling
    *("pgbouncer", "connection_limit", "pool_timeout", "socket_timeout", "statement_cache_size"),
    *("pool_mode", "supa", "workaround", "uselibpqcompat"),
)
_TRANSLATIONS: dict[tuple[str, str], dict[str, list[str]]] = {
    ("schema", "public"): {},
    ("ssl", "true"): {"sslmode": ["require"]},
    ("sslmode", "no-verify"): {"sslmode": ["require"]},
}
KEEPALIVES = {"idle": 10, "interval": 5, "count": 3}
"""So that either end notices within half a minute if the other's machine vanishes."""
_DEFAULTS = {
    "connect_timeout": ["5"],
    "client_encoding": ["utf8"],
    **{f"keepalives_{name}": [str(value)] for name, value in KEEPALIVES.items()},
}


def postgres_url(text: str) -> sa.URL:
    """The URL for SQLAlchemy. Raises `ConfigError`, or `ImportError` if there is no driver."""
    parts = _URL.fullmatch(text)
    hosts = [_HOST.fullmatch(host) for host in parts["hosts"].split(",")] if parts else []
    if not (parts and all(hosts)):
        raise ConfigError("DATABASE_URL: must look like postgres://USER:PASSWORD@HOST:PORT/NAME")
    names = [unquote(host["ipv6"] or host["name"]) for host in hosts if host]
    ports = [host["port"] or "" for host in hosts if host]
    if len(hosts) > 1:
        ports = [port or "5432" for port in ports]
    user, password, database = (
        unquote(parts[name] or "") or None for name in ("user", "password", "database")
    )
    place = {"host": ",".join(names), "port": ",".join(ports)}
    given = _parameters(parts["query"] or "")
    if any(":" in host for host in given.get("host", ())):  # SQLAlchemy's way to name several
        place = {}
    query = _DEFAULTS | {name: [value] for name, value in place.items() if value} | given
    flat = {name: values[0] if len(values) == 1 else values for name, values in query.items()}
    return sa.URL.create("postgresql+psycopg", user, password, database=database, query=flat)


def _parameters(query: str) -> dict[str, list[str]]:
    """Those that libpq knows, after translating what other clients would have understood."""
    from psycopg import pq  # it is an optional extra

    known = {option.keyword.decode() for option in pq.Conninfo.get_defaults()}
    translated, native = dict[str, list[str]](), dict[str, list[str]]()
    for name, values in parse_qs(query).items():
        if (name, values[-1]) in _TRANSLATIONS:
            translated |= _TRANSLATIONS[name, values[-1]]
        elif name in known:
            native[name] = values if name in ("host", "port") else values[-1:]
        elif name in ("schema", "currentSchema", "search_path"):
            remedy = "remove it, and run ALTER ROLE ... SET search_path = ..."
            raise ConfigError(f"DATABASE_URL: `{name}` cannot choose the schema; {remedy}")
        elif name not in _FOR_OTHER_CLIENTS:
            shown = f"`{name}`" if re.fullmatch(r"[A-Za-z_]{1,32}", name) else "a parameter"
            raise ConfigError(f"DATABASE_URL: {shown} means nothing to PostgreSQL; remove it")
    return translated | native
