"""Typed settings from a YAML file and the environment."""

from botkit.config.document import ConfigError
from botkit.config.kinds import Bytes32, EthAddress, PrivateKey, Url, WebsocketUrl, key_problem
from botkit.config.loader import load, parse, rule, setting
from botkit.config.variables import read_variables
from botkit.secrets import Secret

__all__ = [
    "Bytes32",
    "ConfigError",
    "EthAddress",
    "PrivateKey",
    "Secret",
    "Url",
    "WebsocketUrl",
    "key_problem",
    "load",
    "parse",
    "read_variables",
    "rule",
    "setting",
]
