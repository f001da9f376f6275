"""The signer that the settings choose."""

from botkit import chain
from botkit.config import ConfigError
from bots.quoter.config import Identity


async def load_signer(identity: Identity) -> chain.Signer:
    """The signer for these settings. Raises `ConfigError` unless it holds the maker's key."""
    if not identity.methods:
        others = "or keystorePath, awsKmsKeyId, their variables, or --readonly"
        raise ConfigError(f"identity.makerPrivateKey: is required ({others})")
    return await chain.load_signer(identity, section="identity")
