"""The plot of the docs: each result's cost beside its baseline's, with its target."""

import html
import math
from collections.abc import Iterable, Iterator

from benchmarks.comparison import Result

_LEFT, _WIDTH, _TOP, _ROW = 470, 380, 46, 24
_TICKS = 0.125, 0.25, 0.5, 1, 2, 4, 8
_MET, _MISSED = "#1a7f64", "#c2571a"


def svg(results: Iterable[Result]) -> str:
    rows = [each for each in results if each.floor and each.target]
    size = f'width="{_LEFT + _WIDTH + 50}" height="{_TOP + _ROW * len(rows) + 10}"'
    font = 'font-family="sans-serif" font-size="12"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>',
            '<rect width="100%" height="100%" fill="white"/>',
            _text(
                _LEFT + _WIDTH, 16, "Time taken, as a multiple of the baseline's. | is the target"
            ),
            *_axis(len(rows)),
            *(shape for number, each in enumerate(rows) for shape in _bar(each, number)),
            "</svg>\n",
        ]
    )


def _axis(rows: int) -> Iterator[str]:
    for tick in _TICKS:
        yield _text(_x(tick), _TOP - 8, f"{tick:g}", "middle")
        yield f'<path d="M{_x(tick)} {_TOP - 4}v{_ROW * rows + 4}" stroke="#ddd"/>'


def _bar(result: Result, number: int) -> Iterator[str]:
    """A rate is drawn as its inverse, so that further left is always better."""
    assert result.target
    least, most = result.target.least, result.target.most
    cost, target = (1 / result.score, 1 / least) if least else (result.score, most or 0)
    y, colour = _TOP + _ROW * number + _ROW // 2, _MISSED if result.is_missed else _MET
    yield _text(_LEFT - 12, y + 4, result.name.replace("`", ""))
    yield f'<path d="M{_x(1)} {y}H{_x(cost)}" stroke="{colour}" stroke-width="12"/>'
    yield f'<path d="M{_x(target)} {y - 9}v18" stroke="black" stroke-width="2"/>'
    yield _text(_LEFT + _WIDTH + 44, y + 4, f"{cost:.2f}")


def _x(cost: float) -> int:
    share = math.log(cost / _TICKS[0]) / math.log(_TICKS[-1] / _TICKS[0])
    return _LEFT + round(_WIDTH * min(max(share, 0), 1))


def _text(x: int, y: int, text: str, anchor: str = "end") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{html.escape(text)}</text>'
