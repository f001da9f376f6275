"""The signer that the settings choose."""

import getpass
import sys

from botkit.abi import checksummed
from botkit.chain import KmsSigner, LocalSigner, Signer
from botkit.config import ConfigError, Secret
from bots.quoter.config import Identity


async def load_signer(identity: Identity) -> Signer:
    """Raises `ConfigError` unless it holds the maker's key."""
    signer: Signer
    try:
        match identity.methods:
            case ["private-key"] if identity.maker_private_key:
                key = "makerPrivateKey"
                signer = LocalSigner(identity.maker_private_key)
            case ["keystore"] if identity.keystore_path:
                key = "keystorePath"
                signer = LocalSigner.from_keystore(identity.keystore_path, _password(identity))
            case ["aws"] if identity.aws_kms_key_id and identity.aws_region:
                key = "awsKmsKeyId"
                signer = await KmsSigner.connect(identity.aws_kms_key_id, identity.aws_region)
            case ["keystore"]:
                raise ConfigError("identity.keystorePath: is required (or KEYSTORE_PATH)")
            case ["aws"]:
                names = "awsKmsKeyId and identity.awsRegion"
                raise ConfigError(f"identity.{names}: are required (or AWS_KMS_KEY_ID, AWS_REGION)")
            case _:
                others = "or keystorePath, awsKmsKeyId, their variables, or --readonly"
                raise ConfigError(f"identity.makerPrivateKey: is required ({others})")
    except ValueError as error:
        raise ConfigError(f"identity.{key}: {error}") from None
    if signer.address != identity.maker_address:
        holder = checksummed(signer.address)
        raise ConfigError(f"identity.{key}: is the key of {holder}, not of identity.makerAddress")
    return signer


def _password(identity: Identity) -> Secret:
    if not identity.keystore_interactive:
        if identity.keystore_password:
            return identity.keystore_password
        others = "or KEYSTORE_PASSWORD, or --interactive"
        raise ConfigError(f"identity.keystorePassword: is required ({others})")
    if not sys.stdin.isatty():  # getpass would fall back to a prompt that echoes
        raise ConfigError("identity.keystoreInteractive: needs a terminal; set KEYSTORE_PASSWORD")
    return Secret(getpass.getpass("Keystore password: "))
