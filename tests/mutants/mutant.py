"""A planted bug."""

from pathlib import Path

from attrs import frozen

ROOT = Path(__file__).resolve().parents[2]

QUOTER = ("quoter",)
INDEXER = ("indexer",)
BOTH = QUOTER + INDEXER


@frozen(kw_only=True)
class Mutant:
    """`old` becomes `new` in `file`, and the drills of `bots` should notice.

    `consequence` says how that comes to harm. `equivalent` says why it provably changes nothing,
    in which case it is listed but neither run nor counted.
    """

    name: str
    file: str
    old: str
    new: str
    bots: tuple[str, ...]
    consequence: str
    equivalent: str | None = None

    @property
    def module(self) -> str:
        return self.file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")

    def compiled(self):
        """The file's code with the bug in it. `ValueError` unless `old` is there exactly once."""
        path = ROOT / self.file
        source = path.read_text()
        if (count := source.count(self.old)) != 1:
            raise ValueError(f"{self.name}: its old text is in {self.file} {count} times")
        return compile(source.replace(self.old, self.new), str(path), "exec")
