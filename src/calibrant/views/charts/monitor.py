"""A monitor's course: predicted against observed, overall and by slice, with cost and delay."""

import math
from collections.abc import Sequence

import numpy as np

from calibrant.core.arrays import Floats
from calibrant.core.errors import InputError, counted
from calibrant.core.wording import allowance, percent
from calibrant.monitor.alarms import Alarm
from calibrant.monitor.status import CAVEAT, MonitorStatus, Track
from calibrant.views import wording
from calibrant.views.charts.layers import (
    DASHED,
    WIDTH,
    Charts,
    Spec,
    frame,
    marks,
    padded,
    panels,
    rows_of,
    scale,
    titled,
)
from calibrant.views.charts.theme import AMBER, BLUE, INK, MUTED, RED

_MOST_PERIODS = 400
_MOST_DOTTED_PERIODS = 60
_MOST_SLICES = 12
_MOST_TICKS = 10


def timeline_chart(status: MonitorStatus) -> Spec:
    whole = _overall_track(status)
    alarm = _alarm_of(status, whole)
    in_tail = alarm.forecasts if alarm and alarm.tail else ""
    return titled(
        _time_series(status, whole, height=260),
        f"Predicted and happened{f' for {in_tail}' * bool(in_tail)}, by period",
        _legend(status),
        "Only these forecasts are drawn, since the means of all cases can hide their gap."
        if in_tail
        else "These means can agree while forecasts are too confident, too timid, or off near 0% "
        "or 100%.",
        "Red marks the alarm: tinted from its estimated onset, with a line where it went off."
        * bool(alarm),
        "Amber periods lack too many labels to tell." * bool(status.inconclusive),
        "A dotted line marks the end of a watch." * bool(status.watches),
        _periods_not_drawn(status),
    )


def slices_chart(status: MonitorStatus) -> Spec:
    if len(status.tracks) < 2:
        raise InputError("This monitor has no slices to draw. Give it --by (by= in Python).")
    rank = {str(alarm.where): place for place, alarm in enumerate(status.alarms)}
    tracks = sorted(
        status.tracks[1:], key=lambda t: (rank.get(str(t.where), len(rank)), -t.cases.sum())
    )
    charts = []
    for track in tracks[:_MOST_SLICES]:
        alarm = _alarm_of(status, track)
        ((column, value),) = track.where.items()
        charts.append(
            titled(
                _time_series(status, track, height=130, width=200),
                wording.shortened(f"{column} = {value or '(missing)'}"),
                f"Alarm: {alarm.fault}." if alarm else "No alarm.",
                f"Only {alarm.forecasts}."
                if alarm and alarm.tail
                else f"{counted(track.cases.sum(), 'case')}.",
            )
        )
    return titled(
        panels(charts),
        "Predicted and happened in each slice",
        "Slices in alarm come first, tinted red from the estimated onset; then the largest."
        if status.alarm
        else "The largest come first.",
        _legend(status),
        "Each has its own scale.",
        wording.not_drawn(len(charts), len(tracks), "leading slices"),
        _periods_not_drawn(status),
    )


def cost_chart(status: MonitorStatus) -> Spec:
    cost = _overall_track(status).cost
    if cost is None:
        raise InputError("This monitor has no costs to draw. Give it --cost (costs= in Python).")
    layers = _line(status, cost, [f"{value:.3g} a case" for value in cost.tolist()])
    up = scale("Mean cost of a case", *padded([0, *cost[-_MOST_PERIODS:].tolist()]))
    return titled(
        _over_time(status, [*_watch_ends(status), *layers], up, 200),
        "Realised cost, by period",
        "What the labelled cases cost when acting from the threshold that the costs imply.",
        "It also moves with the mix of cases, and raises no alarm.",
        _periods_not_drawn(status),
    )


def delays_chart(status: MonitorStatus) -> Spec:
    delays = status.delays
    if not delays:
        raise InputError("This status has no label delays to draw. They need --label-time.")
    y = range(0, -len(delays), -1)
    predicted, observed = [d.predicted for d in delays], [d.observed for d in delays]
    layers = [
        *marks("rule", rows_of(x=predicted, x2=observed, y=y)),
        *marks("point", rows_of(x=predicted, y=y), color=MUTED, shape="square"),
        *marks("point", rows_of(x=observed, y=y)),
    ]
    low, high = padded([*predicted, *observed])
    names = {float(place): delay.delay for place, delay in zip(y, delays, strict=True)}
    across = scale("Share of cases", max(low, 0), min(high, 1), format="~%")
    down = scale(None, 0.5 - len(delays), 0.5, names, grid=False)
    return titled(
        frame(layers, across, down, 30 * len(delays)),
        "Predicted and happened, by the label's delay",
        "Grey squares are what was predicted, and blue dots what happened.",
        CAVEAT,
    )


def _legend(status: MonitorStatus) -> str:
    key = (
        "Blue is what happened, and dashed grey what was predicted. With right forecasts and no "
        "label missing, blue stays in the grey band in about 95% of periods."
    )
    if not status.tolerance:
        return key
    if status.is_tolerance_stated and not status.tail_tracks:
        return f"{key} The paler band adds the tolerance of {allowance(status.tolerance)}."
    return f"{key} The paler band adds the tolerance, which tightens toward 0% and 100%."


def _overall_track(status: MonitorStatus) -> Track:
    if not status.tracks:
        raise InputError("No period has been judged yet, so there is nothing to draw.")
    return status.tracks[0]


def _alarm_of(status: MonitorStatus, track: Track) -> Alarm | None:
    return next((alarm for alarm in status.alarms if alarm.where == track.where), None)


def _first_drawn(status: MonitorStatus) -> int:
    return max(len(status.periods) - _MOST_PERIODS, 0)


def _periods_not_drawn(status: MonitorStatus) -> str:
    total = len(status.periods)
    return wording.not_drawn(total - _first_drawn(status), total, "latest periods")


def _time_series(status: MonitorStatus, track: Track, height: int, width: int = WIDTH) -> Spec:
    """Draw a slice or, if its alarm is in a tail, that tail."""
    track = next((tail for tail in status.tail_tracks if tail.where == track.where), track)
    start, place = _first_drawn(status), {label: i for i, label in enumerate(status.periods)}
    x = _drawn(status, track.predicted)
    predicted = rows_of(x=x, y=track.predicted[x].tolist())
    open_ = [place[label] for label in status.inconclusive if not track.where]
    layers = marks("rect", [_tint(i, i) for i in open_ if i >= start], color=AMBER, opacity=0.14)
    if alarm := _alarm_of(status, track):
        began, raised, until = (place[p] for p in (alarm.began, alarm.raised, alarm.until))
        tint = [_tint(max(began, start), until) | {"tooltip": str(alarm)}] * (until >= start)
        layers += marks("rect", tint, color=RED, opacity=0.09)
        layers += marks("rule", [{"x": raised}] * (raised >= start), color=RED)
    for room, opacity in ((0, 0.17), (track.tolerance, 0.07)):
        low, high = ((track.predicted + s * (track.margin + room)).clip(0, 1)[x] for s in (-1, 1))
        band = rows_of(x=x, y=low.tolist(), y2=high.tolist())
        # An area needs two periods to show.
        kind, stroke = ("area", 0) if len(x) > 1 else ("rule", 14)
        layers += marks(kind, band, color=MUTED, opacity=opacity, strokeWidth=stroke)
    layers += marks("line", predicted, color=MUTED, strokeDash=DASHED, strokeWidth=1.5)
    if len(status.periods) <= _MOST_DOTTED_PERIODS:
        layers += marks("point", predicted, color=MUTED, size=16, shape="square")
    tips = [
        f"predicted {percent(p)}, happened {percent(y)}" if math.isfinite(p) else ""
        for p, y in zip(track.predicted.tolist(), track.observed.tolist(), strict=True)
    ]
    layers += [*_watch_ends(status), *_line(status, track.observed, tips)]
    bottom, top = padded([*low.tolist(), *high.tolist(), *track.observed[x].tolist()])
    title = None if track.where else "Share of cases"
    up = scale(title, max(bottom, 0), min(top, 1), format="~%")
    return _over_time(status, layers, up, height, width)


def _drawn(status: MonitorStatus, values: Floats) -> list[int]:
    return [i for i in np.flatnonzero(np.isfinite(values)).tolist() if i >= _first_drawn(status)]


def _line(status: MonitorStatus, values: Floats, tips: Sequence[str]) -> list[Spec]:
    x = _drawn(status, values)
    y = values[x].tolist()
    if len(x) > _MOST_DOTTED_PERIODS:
        return marks("line", rows_of(x=x, y=y), color=BLUE, strokeWidth=1.2)
    dots = rows_of(x=x, y=y, tooltip=[f"{status.periods[i]}: {tips[i]}" for i in x])
    return marks("line", rows_of(x=x, y=y), color=BLUE) + marks("point", dots, size=30)


def _tint(first: int, last: int) -> Spec:
    return {"x": first - 0.5, "x2": last + 0.5}


def _watch_ends(status: MonitorStatus) -> list[Spec]:
    drawn = {label: i for i, label in enumerate(status.periods) if i >= _first_drawn(status)}
    ends = [
        {"x": drawn[watch.last_period] + 0.5, "tooltip": f"A watch ended: {watch.reason}"}
        for watch in status.watches
        if watch.last_period in drawn
    ]
    return marks("rule", ends, color=INK, strokeDash=[1, 3], strokeWidth=1.5)


def _over_time(
    status: MonitorStatus, layers: list[Spec], up: Spec, height: int, width: int = WIDTH
) -> Spec:
    x = range(_first_drawn(status), len(status.periods))
    if width < WIDTH:
        # A panel cannot hold the parameter that names ticks, so text marks name its two ends.
        for i, align in {x[0]: "left", x[-1]: "right"}.items():
            name = [{"x": i, "text": wording.shortened(status.periods[i])}]
            layers += marks("text", name, y="height", dy=14, align=align, fontSize=10, limit=60)
        across = scale(None, x[0] - 0.5, x[-1] + 0.5, grid=False, labels=False)
        return frame(layers, across, up, height, width)
    ticks = list(x[:: math.ceil(len(x) / _MOST_TICKS)])
    across = scale(None, x[0] - 0.5, x[-1] + 0.5, grid=False, values=ticks)
    across["axis"] |= {"ticks": True, "tickColor": MUTED, "labelSeparation": 14, "labelFlush": 30}
    across["axis"]["labelExpr"] = f"periods[indexof({ticks}, datum.value)]"
    names = [wording.shortened(status.periods[i]) for i in ticks]
    return frame(layers, across, up, height, width) | {
        "params": [{"name": "periods", "value": names}]
    }


CHARTS: Charts = {
    MonitorStatus: {
        "timeline": timeline_chart,
        "slices": slices_chart,
        "cost": cost_chart,
        "delays": delays_chart,
    },
}
