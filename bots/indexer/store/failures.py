"""Says why a database failed, in words that quote neither the SQL, the URL nor the server."""

import re

from attrs import frozen

# A connection that fails has no SQLSTATE, so those are known by what PostgreSQL, libpq and
# PgBouncer write. In another language they pass for outages.
_REMEDIES = {
    r'database ".*" does not exist|no such database|^3D000': (
        "the server has no database of that name; correct it, or run CREATE DATABASE"
    ),
    r"authentication failed|no password supplied|no such user|user not found"
    r'|role ".*" (does not exist|is not permitted)': (
        "the server refuses that user or password; correct them, and write a % in either as %25"
    ),
    r"permission denied for database": "the user may not connect to it; run GRANT CONNECT",
    r"pg_hba\.conf|SSL required": (
        "the server refuses this client; add sslmode=require, or allow it in pg_hba.conf"
    ),
    r"server does not support SSL": "the server has no TLS; turn that on, or remove sslmode",
    r"root certificate file|certificate verify failed|does not match host name": (
        "the server's certificate cannot be verified; give its authority's as sslrootcert"
    ),
    r"unsupported startup parameter": "the pooler refuses `options`; remove that parameter",
    r"invalid \S+ value|invalid port number|bad value for": (
        "a port or a parameter has a value that libpq refuses; correct it"
    ),
    r"^42501|^3F000": (
        "the user lacks a right; run GRANT CREATE ON SCHEMA public, or use the tables' owner"
    ),
    r"^25006": "the database is read-only; a writer needs the primary server",
    r"^SQLITE_CANTOPEN|^SQLITE_NOTADB": "must name an SQLite file, in a folder that exists",
}
_CAUSES = {
    r"failed to resolve host|could not translate host": "its host name is not found",
    r"Connection refused": "nothing listens at its host and port",
    r"timeout expired": "its host does not answer",
    r"too many (clients|connections)|connection slots|no more connections": "too many connections",
}


@frozen
class DatabaseFailure:
    """With a `remedy`, the settings are wrong, and waiting will not help."""

    cause: str
    remedy: str | None = None

    @classmethod
    def of(cls, error: Exception) -> "DatabaseFailure":
        driver_error = getattr(error, "orig", error)
        code = getattr(driver_error, "sqlite_errorname", None)
        code = code or getattr(driver_error, "sqlstate", None)
        text = code or str(driver_error)
        return cls(
            code or _first_match(_CAUSES, text) or "no connection", _first_match(_REMEDIES, text)
        )


def _first_match(meanings: dict[str, str], text: str) -> str | None:
    return next((words for pattern, words in meanings.items() if re.search(pattern, text)), None)
