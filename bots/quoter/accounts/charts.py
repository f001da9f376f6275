"""Charts over time, as SVG that stretches to any width, with labels in HTML that do not."""

from collections.abc import Callable, Iterable, Sequence
from datetime import UTC, datetime
from html import escape
from itertools import groupby
from math import ceil, floor, log10

from attrs import define, field

_SIZE = 1000  # of both axes, in the SVG's own units
_DAY = 86_400
_TIME_STEPS = (
    *(1, 5, 15, 30, 60, 120, 300, 600, 900, 1800),
    *(hours * 3600 for hours in (1, 2, 3, 6, 12)),
    *(days * _DAY for days in (1, 2, 3, 7, 14)),
)
_MOST_TIME_LABELS = 7

Point = tuple[int, float]


@define
class Chart:
    """One chart. Call `fit`, add lines, bands and dots, and then call `html`.

    A mark's `name` is its label in the legend, and its `style` is a class in page.css.
    """

    title: str
    since: int
    until: int
    _levels: list[float] = field(init=False)
    _marks: list[str] = field(factory=list, init=False)
    _legend: dict[str, str] = field(factory=dict, init=False)

    def fit(self, values: Sequence[float], *, least_range: float) -> None:
        """Choose the vertical axis, before any mark. A mark beyond it is drawn at its edge."""
        low, high = min(values, default=0), max(values, default=0)
        rough = max(high - low, least_range) / 5.5
        power = 10.0 ** floor(log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        first = floor(low / step)
        self._levels = [n * step for n in range(first, max(first + 1, ceil(high / step)) + 1)]

    def line(self, name: str, style: str, points: Sequence[Point], *, steps: bool = False) -> None:
        if points:
            path = self._path(points, steps=steps)
            self._add(name, style, f'<path class="{style}" d="M{path}"/>')

    def band(
        self, name: str, style: str, ranges: Sequence[tuple[int, tuple[float, float] | None]]
    ) -> None:
        """Each range holds from its time until the next one's. There is a break at None."""
        ends = [*(time for time, _ in ranges[1:]), self.until]
        spans = [(*pair, end) for pair, end in zip(ranges, ends, strict=False)]
        shapes = []
        for _, run in groupby(spans, lambda span: span[1] is None):
            edges = [(time, shown) for start, shown, end in run if shown for time in (start, end)]
            outline = [(time, high) for time, (_, high) in edges]
            outline += [(time, low) for time, (low, _) in reversed(edges)]
            shapes += [f"M{self._path(outline)}Z"] if outline else []
        if shapes:
            self._add(name, style, f'<path class="{style}" d="{"".join(shapes)}"/>')

    def dot(self, name: str, style: str, point: Point, pixels: float, tooltip: str) -> None:
        """Add a dot. It is a very short line with round ends, since a circle would stretch."""
        shape = f'class="{style}" stroke-width="{pixels:.1f}" d="M{self._path([point])}h.01"'
        self._add(name, style, f"<path {shape}><title>{escape(tooltip)}</title></path>")

    def shade(self, name: str, style: str, since: int, until: int) -> None:
        left, right = self._x(max(since, self.since)), self._x(min(until, self.until))
        if left < right:
            shape = f'<path class="{style}" d="M{left:.1f} 0H{right:.1f}V{_SIZE}H{left:.1f}Z"/>'
            self._add(name, style, shape)

    def html(self, label: Callable[[float, int], str]) -> str:
        """The finished chart. `label(level, decimals)` gives the text for a grid line."""
        decimals = max(0, -floor(log10(self._levels[1] - self._levels[0]) + 1e-9))
        grid = "".join(f"M0 {self._y(level):.0f}H{_SIZE}" for level in self._levels)
        levels = "".join(
            f'<span style="top:{self._y(level) / 10:.1f}%">{escape(label(level, decimals))}</span>'
            for level in self._levels
        )
        times = "".join(
            f'<span style="left:{self._x(time) / 10:.1f}%">{text}</span>'
            for time, text in _time_labels(self.since, self.until)
        )
        legend = "".join(
            f'<span><i class="{style}"></i>{escape(name)}</span>'
            for name, style in self._legend.items()
        )
        title = escape(self.title)
        return (
            f'<figure><figcaption><b>{title}</b>{legend}</figcaption><div class="plot">'
            f'<svg viewBox="0 0 {_SIZE} {_SIZE}" preserveAspectRatio="none" role="img"'
            f' aria-label="{title}"><path class="grid" d="{grid}"/>{"".join(self._marks)}</svg>'
            f'<div class="levels">{levels}</div><div class="times">{times}</div></div></figure>'
        )

    def _add(self, name: str, style: str, mark: str) -> None:
        self._legend[name] = style
        self._marks.append(mark)

    def _x(self, time: int) -> float:
        return (time - self.since) * _SIZE / max(1, self.until - self.since)

    def _y(self, value: float) -> float:
        low, high = self._levels[0], self._levels[-1]
        return min(max(0, (high - value) / (high - low)), 1) * _SIZE

    def _path(self, points: Sequence[Point], *, steps: bool = False) -> str:
        (x, y), *rest = (
            (f"{self._x(time):.1f}", f"{self._y(value):.0f}") for time, value in points
        )
        return f"{x} {y}" + "".join(f"H{x}V{y}" if steps else f"L{x} {y}" for x, y in rest)


def _time_labels(since: int, until: int) -> Iterable[tuple[int, str]]:
    """The time axis's labels: at round times in UTC or, for a long period, at months' starts."""
    for step in _TIME_STEPS:
        if until - since <= step * _MOST_TIME_LABELS:
            clock = "%H:%M:%S" if step < 60 else "%H:%M"
            return [
                (time, f"{datetime.fromtimestamp(time, UTC):{clock if time % _DAY else '%d %b'}}")
                for time in range(since + -since % step, until + 1, step)
            ]
    first, last = (datetime.fromtimestamp(time, UTC) for time in (since, until))
    months = range(first.year * 12 + first.month, last.year * 12 + last.month)
    chosen = months[:: ceil(len(months) / _MOST_TIME_LABELS)]
    starts = (datetime(month // 12, month % 12 + 1, 1, tzinfo=UTC) for month in chosen)
    return [(int(start.timestamp()), f"{start:%b %Y}") for start in starts]
