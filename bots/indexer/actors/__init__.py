"""The indexer's actors: five for each chain, and one that judges whether the database is ready."""

from bots.indexer.actors.confirmer import Confirmer
from bots.indexer.actors.follower import OrderFollower
from bots.indexer.actors.poller import Poller
from bots.indexer.actors.readiness import Readiness
from bots.indexer.actors.recorder import Recorder
from bots.indexer.actors.scanner import Scanner

__all__ = ["Confirmer", "OrderFollower", "Poller", "Readiness", "Recorder", "Scanner"]
