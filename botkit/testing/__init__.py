"""For testing bots: virtual time, providers that fail, a chain in this process, and drills.

`botkit.testing.strategies` has hypothesis strategies, and `botkit.testing.fixtures` pytest's.
"""

from botkit.ops.web import Handler, serve
from botkit.testing.anvil import Anvil
from botkit.testing.drills.deadlines import Deadline
from botkit.testing.drills.drill import drill
from botkit.testing.drills.faults import KINDS
from botkit.testing.drills.paths import SUPERVISION_PATHS
from botkit.testing.drills.report import Report
from botkit.testing.drills.schedule import Scenario, Trouble
from botkit.testing.drills.stage import Stage
from botkit.testing.node.chain import Included, Node, Reverted, SealedBlock
from botkit.testing.node.evm import Tx, decode_transaction
from botkit.testing.node.rpc_server import RpcServer
from botkit.testing.probe import Probe
from botkit.testing.process import Process, running
from botkit.testing.provider import Fault, Provider, network, rate_limited
from botkit.testing.sandbox import Sandbox
from botkit.testing.simulation import Events, capture_events, simulate, simulated, supervised

__all__ = [
    "KINDS",
    "SUPERVISION_PATHS",
    "Anvil",
    "Deadline",
    "Events",
    "Fault",
    "Handler",
    "Included",
    "Node",
    "Probe",
    "Process",
    "Provider",
    "Report",
    "Reverted",
    "RpcServer",
    "Sandbox",
    "Scenario",
    "SealedBlock",
    "Stage",
    "Trouble",
    "Tx",
    "capture_events",
    "decode_transaction",
    "drill",
    "network",
    "rate_limited",
    "running",
    "serve",
    "simulate",
    "simulated",
    "supervised",
]
