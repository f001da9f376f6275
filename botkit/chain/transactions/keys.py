"""Choosing a signer from settings: a private key, a keystore, or AWS KMS."""

import getpass
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from attrs import fields_dict, frozen

from botkit.abi import checksummed
from botkit.chain.transactions.kms import KmsSigner
from botkit.chain.transactions.local import LocalSigner, WrongPassword
from botkit.chain.transactions.signing import Signer
from botkit.config import ConfigError, EthAddress, Secret, key_problem, rule, setting
from botkit.config.loader import key_of

Method = Literal["private-key", "keystore", "aws"]

_KEY_FIELDS = {"private-key": "private_key", "keystore": "keystore_path", "aws": "aws_kms_key_id"}


@frozen(kw_only=True)
class SignerSettings:
    """Where a bot's key is. Make it a section of the bot's settings, or their base class.

    Only the chosen method's fields are used, or even checked. What it lacks is found by
    `load_signer`, so that a command which signs nothing needs no key.

    Attributes:
        signer_address: The account. If it is given, the key must be that account's.
        key_storage_method: Which key to use. It is needed only if more than one is given.
        private_key: The key itself, for the method "private-key".
        keystore_path: An encrypted JSON keystore, for the method "keystore".
        keystore_password: Its password.
        keystore_interactive: Ask for that password at the terminal instead.
        aws_kms_key_id: The key's id or alias, for the method "aws".
        aws_region: Its region.
    """

    signer_address: EthAddress | None = setting(None, env="SIGNER_ADDRESS")
    key_storage_method: Method | None = setting(None, env="KEY_STORAGE_METHOD")
    private_key: Secret | None = setting(None, env="PRIVATE_KEY")
    keystore_path: Path | None = setting(None, env="KEYSTORE_PATH")
    keystore_password: Secret | None = setting(None, env="KEYSTORE_PASSWORD")
    keystore_interactive: bool = setting(False, env="KEYSTORE_INTERACTIVE")
    aws_kms_key_id: str | None = setting(None, env="AWS_KMS_KEY_ID")
    aws_region: str | None = setting(None, env="AWS_REGION")

    @property
    def methods(self) -> list[str]:
        """The method that is named, or else each one whose key is given."""
        if self.key_storage_method:
            return [self.key_storage_method]
        return [method for method, name in _KEY_FIELDS.items() if getattr(self, name)]

    @property
    def address(self) -> bytes:
        """The account, found with no password or network, so that it can name a state folder.

        Raises `ConfigError` if there is neither a `signer_address` nor a private key.
        """
        if self.signer_address:
            return self.signer_address
        if self.private_key and self.methods == ["private-key"]:
            return LocalSigner(self.private_key).address
        names = _Names(self)
        unless = f"unless {names.key('private_key')} is given"
        raise ConfigError(f"{names.required('signer_address')}, {unless}")

    @rule
    def _signer_is_clear(self) -> Iterator[tuple[str, str]]:
        match self.methods:
            case [_, _, *_]:
                yield "keyStorageMethod", "is required when more than one signer is given"
            case ["private-key"] if self.private_key:
                if problem := key_problem(self.private_key):
                    yield _Names(self).key("private_key"), problem


async def load_signer(settings: SignerSettings, *, section: str = "") -> Signer:
    """Open the signer that `settings` choose.

    Args:
        section: Where those settings are in the file, to begin the keys in error messages.

    Raises:
        ConfigError: If there is no key, it cannot be opened, or it is not that of `signer_address`.
        ProviderError: If AWS KMS cannot be reached.
    """
    names = _Names(settings, section)
    if len(settings.methods) != 1:
        others = "or keystorePath, awsKmsKeyId, or their variables"
        raise ConfigError(f"{names.key('private_key')}: is required ({others})")
    (method,) = settings.methods
    key = names.key(_KEY_FIELDS[method])
    try:
        signer = await _open(method, settings, names)
    except ValueError as error:
        raise ConfigError(f"{key}: {error}") from None
    if settings.signer_address not in (None, signer.address):
        holder, expected = checksummed(signer.address), names.key("signer_address")
        raise ConfigError(f"{key}: is the key of {holder}, not of {expected}")
    return signer


@frozen
class _Names:
    """What an operator calls each field. A subclass of the settings may have renamed some."""

    settings: SignerSettings
    section: str = ""

    def key(self, name: str) -> str:
        return f"{self.section}.{key_of(fields_dict(type(self.settings))[name])}".lstrip(".")

    def required(self, name: str) -> str:
        variable = fields_dict(type(self.settings))[name].metadata.get("env")
        return f"{self.key(name)}: is required" + (f" (or {variable})" if variable else "")


async def _open(method: str, settings: SignerSettings, names: _Names) -> Signer:
    match method:
        case "private-key" if settings.private_key:
            return LocalSigner(settings.private_key)
        case "keystore" if settings.keystore_path:
            return _open_keystore(settings.keystore_path, settings, names)
        case "aws" if settings.aws_kms_key_id and settings.aws_region:
            return await KmsSigner.connect(settings.aws_kms_key_id, settings.aws_region)
        case "aws":
            both = f"{names.key('aws_kms_key_id')} and {names.key('aws_region')}"
            raise ConfigError(f"{both}: are required (or AWS_KMS_KEY_ID, AWS_REGION)")
    raise ConfigError(names.required(_KEY_FIELDS[method]))


def _open_keystore(path: Path, settings: SignerSettings, names: _Names) -> Signer:
    password = settings.keystore_password
    if settings.keystore_interactive:
        if not (sys.stdin and sys.stdin.isatty()):  # getpass would fall back to an echoing prompt
            key = names.key("keystore_interactive")
            raise ConfigError(f"{key}: needs a terminal; set KEYSTORE_PASSWORD")
        password = Secret(getpass.getpass("Keystore password: "))
    try:
        # An empty setting is the same as none, so none may stand for the empty password.
        return LocalSigner.from_keystore(path, password or Secret(""))
    except WrongPassword:
        if password:
            raise
    raise ConfigError(names.required("keystore_password"))
