"""Finds the ABI and the creation code in what each compiler writes."""

import json
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

Source = str | PathLike[str] | Mapping[str, Any] | Sequence[Any]


def read_artifact(source: Source, contract: str | None) -> tuple[Sequence[Any], str]:
    """The ABI's entries, and the creation code as hex digits, which may be empty."""
    found: Any = source
    if isinstance(source, str) and source.lstrip().startswith(("[", "{")):
        found = json.loads(source)
    elif isinstance(source, str | PathLike):
        found = json.loads(Path(source).read_bytes())
    if isinstance(found, list | tuple):
        return found, ""
    if isinstance(found, Mapping) and "abi" not in found:
        found = _choose(_contracts_in(found), contract)
    entries = found.get("abi") if isinstance(found, Mapping) else None
    if isinstance(entries, str):  # solc before 0.8 wrote JSON inside its JSON
        entries = json.loads(entries)
    if not isinstance(entries, list | tuple):
        raise ValueError("this is neither an ABI nor an artifact that has one")
    evm = found.get("evm") or {}
    code = found.get("bytecode") or found.get("bin") or evm.get("bytecode") or ""
    digits = code.get("object", "") if isinstance(code, Mapping) else code
    return entries, digits.removeprefix("0x")


def _contracts_in(output: Mapping[str, Any]) -> dict[str, Any]:
    """The contracts of a whole compilation, as `path:Name`, or as `path` alone from Vyper."""
    contracts = {}
    for path, entry in output.get("contracts", output).items():
        if not isinstance(entry, Mapping):
            continue
        if "abi" in entry:
            contracts[path] = entry
        else:
            contracts |= {
                f"{path}:{name}": inner
                for name, inner in entry.items()
                if isinstance(inner, Mapping) and "abi" in inner
            }
    return contracts


def _choose(contracts: Mapping[str, Any], wanted: str | None) -> Any:
    if not contracts:
        return None
    chosen = [
        name
        for name in contracts
        if wanted in (None, name, name.rpartition(":")[2] if ":" in name else Path(name).stem)
    ]
    if len(chosen) != 1:
        raise ValueError(f"say which contract to load: one of {', '.join(chosen or contracts)}")
    return contracts[chosen[0]]
