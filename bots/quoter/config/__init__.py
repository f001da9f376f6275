"""The quoter's settings. Keys and variables are those of Morpho's own quoter."""

from bots.quoter.config.caps import TransactionCaps
from bots.quoter.config.chain import ChainSettings, Contracts
from bots.quoter.config.loading import NO_KEY, load, load_essentials
from bots.quoter.config.model import STRATEGIES, Config, Essentials
from bots.quoter.config.sections import Apis, EssentialSetup, Identity, Markets, Monitoring, Setup

__all__ = [
    "NO_KEY",
    "STRATEGIES",
    "Apis",
    "ChainSettings",
    "Config",
    "Contracts",
    "EssentialSetup",
    "Essentials",
    "Identity",
    "Markets",
    "Monitoring",
    "Setup",
    "TransactionCaps",
    "load",
    "load_essentials",
]
