"""The parts of a page that stands alone. They are trees, so text can never become markup."""

from collections.abc import Iterable, Sequence
from typing import Any
from xml.etree.ElementTree import Element, tostring

import numpy as np

from skactive._stats import Estimate, number_format
from skactive.campaign._cells import printable
from skactive.evaluation import Forecast

#: How every report begins, by which it is known as one.
PREAMBLE = "<!DOCTYPE html>\n<!-- A skactive campaign report -->\n"

_STYLE = """
:root { color-scheme: light dark; --ink: #1c2430; --soft: #566172; --line: #d5dae1;
  --paper: #fff; --tint: #f3f6fa; --main: #1f5fbf; }
@media (prefers-color-scheme: dark) { :root { --ink: #e4e8ee; --soft: #a3adbb; --line: #39424f;
  --paper: #14181e; --tint: #1e252e; --main: #7db1ff; } }
body { font: 16px/1.5 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 56rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.7rem; margin-bottom: 0; }
h2 { font-size: 1.2rem; margin-top: 2.2rem; border-bottom: 1px solid var(--line); }
.note, th { color: var(--soft); font-size: .9rem; }
.lead { font-size: 1.1rem; font-weight: 600; }
ol { background: var(--tint); padding: .8rem 1rem .8rem 2.2rem; border-radius: .4rem; }
.scroll { overflow-x: auto; margin: 1rem 0; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { text-align: left; vertical-align: top; padding: .25rem 1.2rem .25rem 0;
  border-bottom: 1px solid var(--line); max-width: 26rem; }
@media (max-width: 40rem) { body { font-size: 14px; } td svg { display: none; }
  th, td { padding-right: .5rem; max-width: 9rem; } }
svg text { fill: var(--soft); font-size: 13px; }
.chart { width: 100%; max-width: 42rem; }
.grid { stroke: var(--line); }
.dot { fill: var(--main); }
.band { fill: var(--main); opacity: .22; }
.curve, .ahead { fill: none; stroke: var(--main); stroke-width: 2; }
.ahead { stroke-dasharray: 5 4; }
"""
_WIDTH, _HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 640, 300, 64, 24, 12, 46


def tag(name: str, /, *children: Any, **attributes: Any) -> Element:
    """An element. A child that is not one is text, and `aria_label` stands for `aria-label`."""
    named = {key.strip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, named)
    for child in children:
        if isinstance(child, Element):
            element.append(child)
        elif len(element):
            element[-1].tail = (element[-1].tail or "") + printable(child)
        else:
            element.text = (element.text or "") + printable(child)
    return element


def page(title: str, *body: Element) -> bytes:
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag(
            "meta",
            http_equiv="Content-Security-Policy",
            content="default-src 'none'; style-src 'unsafe-inline'",
        ),
        tag("title", title),
        tag("style", _STYLE),
    )
    root = tag("html", head, tag("body", tag("main", tag("h1", title), *body)), lang="en")
    text = PREAMBLE + tostring(root, encoding="unicode", method="html")
    return text.encode("utf-8", "backslashreplace")


def note(text: Any) -> Element:
    return tag("p", text, class_="note")


def lead(text: Any) -> Element:
    return tag("p", text, class_="lead")


def table(header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> Element:
    head = tag("thead", tag("tr", *(tag("th", name, scope="col") for name in header)))
    body = tag("tbody", *(tag("tr", *(tag("td", cell) for cell in row)) for row in rows))
    return tag("div", tag("table", head, body), class_="scroll")


def interval_bar(share: Estimate, most: float) -> Element:
    """A dot within its interval, on a line from 0 to `most`."""
    low, value, high = (round(4 + 192 * x / most, 1) for x in (share.low, share.value, share.high))
    return tag(
        "svg",
        tag("line", x1=4, x2=196, y1=8, y2=8, class_="grid"),
        tag("rect", x=low, y=2, width=round(high - low, 1), height=12, class_="band"),
        tag("circle", cx=value, cy=8, r=3.5, class_="dot"),
        width=200,
        height=16,
        aria_hidden="true",
    )


def learning_curve(forecast: Forecast, name: str, sign: int) -> Element:
    """The scores so far, times `sign`, and the forecast with its band."""
    past = np.column_stack([forecast.sizes, sign * np.array(forecast.scores)])
    ahead = np.reshape(forecast.path, (-1, 4)) * [1, sign, sign, sign]
    x_ticks = _ticks(0, max(past[-1, 0], ahead[:, 0].max(initial=0)))
    values = np.concatenate([past[:, 1], ahead[:, 1:].ravel()])
    y_ticks = _ticks(values.min(), values.max())

    def x(labels: Any) -> Any:
        return np.interp(labels, x_ticks[[0, -1]], [_LEFT, _WIDTH - _RIGHT]).round(1)

    def y(score: Any) -> Any:
        return np.interp(score, y_ticks[[0, -1]], [_HEIGHT - _BOTTOM, _TOP]).round(1)

    def points(pairs: np.ndarray) -> str:
        return " ".join(f"{x(labels)},{y(score)}" for labels, score in pairs)

    spec, centered = number_format(y_ticks), {"text_anchor": "middle"}
    parts = [
        *(tag("line", x1=_LEFT, x2=x(np.inf), y1=y(t), y2=y(t), class_="grid") for t in y_ticks),
        *(tag("text", f"{t:{spec}}", x=_LEFT - 6, y=y(t) + 4, text_anchor="end") for t in y_ticks),
        *(tag("text", f"{t:,.10g}", x=x(t), y=y(-np.inf) + 18, **centered) for t in x_ticks),
        tag("text", "labels", x=x(x_ticks.mean()), y=_HEIGHT - 6, **centered),
        tag("text", name, transform=f"translate(12,{y(y_ticks.mean())}) rotate(-90)", **centered),
        tag("polygon", points=points(np.r_[ahead[:, [0, 2]], ahead[::-1, [0, 3]]]), class_="band"),
        tag("polyline", points=points(ahead[:, :2]), class_="ahead"),
        tag("polyline", points=points(past), class_="curve"),
        *(tag("circle", cx=x(labels), cy=y(score), r=3, class_="dot") for labels, score in past),
    ]
    first, last = (f"{score:{spec}} at {labels:,.0f} labels" for labels, score in past[[0, -1]])
    told = f"The {name} went from {first} to {last}."
    box = f"0 0 {_WIDTH} {_HEIGHT}"
    chart = tag("svg", *parts, viewBox=box, class_="chart", role="img", aria_label=told)
    return tag("div", chart, class_="scroll")


def _ticks(low: float, high: float) -> np.ndarray:
    """About five round numbers that reach from below `low` to above `high`."""
    span = (high - low) or abs(high) / 10 or 1
    unit = 10 ** np.floor(np.log10(span / 5))
    step = next(unit * each for each in (1, 2, 5, 10) if 6 * unit * each >= span)
    first = np.floor(low / step)
    return step * np.arange(first, max(np.ceil(high / step), first + 1) + 1)
