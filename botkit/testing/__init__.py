"""For testing bots: virtual time, providers that fail, and a chain in this process."""

from botkit.ops.web import Handler, serve
from botkit.testing.node import Included, Node, Reverted, SealedBlock
from botkit.testing.provider import Fault, Provider, network, rate_limited
from botkit.testing.rpc_server import RpcServer
from botkit.testing.simulation import Events, capture_events, simulate

__all__ = [
    "Events",
    "Fault",
    "Handler",
    "Included",
    "Node",
    "Provider",
    "Reverted",
    "RpcServer",
    "SealedBlock",
    "capture_events",
    "network",
    "rate_limited",
    "serve",
    "simulate",
]
