"""The process that runs one drill: its job comes as JSON, and its violation goes as JSON."""

import json
import sys
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import spec_from_file_location

from tests.mutants.mutant import ROOT, Mutant


class Planter(SourceFileLoader):
    """An import hook that loads one module with a bug in it, past the bytecode cache."""

    def __init__(self, mutant):
        super().__init__(mutant.module, str(ROOT / mutant.file))
        self._code = mutant.compiled()

    def find_spec(self, name, path=None, target=None):
        return spec_from_file_location(name, self.path, loader=self) if name == self.name else None

    def get_code(self, fullname):
        return self._code


def plant(mutant):
    """Import the mutant's module now, so that no drill can take an import error for a crash."""
    if mutant.module in sys.modules:
        raise RuntimeError(f"{mutant.module} was imported before its bug could be planted")
    sys.meta_path.insert(0, Planter(mutant))
    import_module(mutant.module)


def main():
    job = json.load(sys.stdin)
    if job["mutant"]:
        plant(Mutant(**job["mutant"]))

    from botkit.events import muted
    from botkit.testing import drill

    bot = import_module(f"bots.{job['bot']}.cli").bot
    with muted(lambda: True):
        report = drill(bot, job["seed"], "mixed", shrink=False)
    print(json.dumps(report.violation))


if __name__ == "__main__":
    main()
