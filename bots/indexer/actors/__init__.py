"""The indexer's actors: four for each chain, and one that watches how fresh the database is."""

from bots.indexer.actors.confirmer import Confirmer
from bots.indexer.actors.follower import OrderFollower
from bots.indexer.actors.poller import Poller
from bots.indexer.actors.recorder import Recorder
from bots.indexer.actors.watcher import Watcher

__all__ = ["Confirmer", "OrderFollower", "Poller", "Recorder", "Watcher"]
