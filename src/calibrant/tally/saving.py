"""The tally's file: versioned JSON, with each long list of numbers in base64."""

import base64
import json
import math
from contextlib import suppress
from dataclasses import astuple, dataclass, fields, replace
from pathlib import Path
from typing import TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Ints
from calibrant.core.documents import (
    Codec,
    Format,
    Scalar,
    UnsoundError,
    digest,
    require,
    require_checksum,
)
from calibrant.core.errors import listing
from calibrant.core.files import FilePath
from calibrant.data.clusters import HASH_BITS, IdForm
from calibrant.data.sample import ROUNDINGS
from calibrant.stats.classwise import CELLS, TERMS
from calibrant.stats.scores import Totals
from calibrant.tally.grids import FEWEST_BUCKET_BITS, MOST_BUCKET_BITS, Level
from calibrant.tally.layer import MAX_PARTS, Clock, Layer
from calibrant.tally.pool import Pool
from calibrant.tally.sums import Form, LayerName, Sums

TALLY = Format(
    "calibrant-tally",
    version=2,
    noun="Calibrant tally",
    writers="Tally.save",
    max_bytes=512 * 1024**2,
    shrink="Tally fewer groups or periods at once.",
    remake="tally the rows again",
)
# A group or a class may be called infinity.
_NUMBER = Scalar(
    "a number", lambda plain: type(plain) is float or (type(plain) is int and abs(plain) < 1e308)
)
_CODEC = Codec(scalars={float: _NUMBER})
# A row's Brier score is at most 2, give or take rounding.
_MOST_LOSS = 2.1

_Label: TypeAlias = str | int | float | bool | None


# The fields of these records, in their order, are the file format. Add to them; never rename.
@dataclass(frozen=True)
class _Form:
    by: tuple[str, ...]
    time: str | None
    dates: bool
    every: _Label
    cluster: bool
    sample_weight: bool
    classes: tuple[_Label, ...]
    positive: _Label


@dataclass(frozen=True)
class _Totals:
    weight: float
    squared: float
    surprise: float  # The file's name for the summed log loss.
    weight_not_missed: float
    missed: int


@dataclass(frozen=True)
class _Pool:
    """The last four are arrays in base64."""

    shifts: Ints | None
    bucket_bits: int
    rounding: float
    part: str
    cluster: str | None
    forecast: str
    moments: str


@dataclass(frozen=True)
class _Layer:
    labels: list[tuple[_Label, ...]]
    time_step: int | None
    pools: list[_Pool]
    class_sums: str | None = None


@dataclass(frozen=True)
class _Sums:
    form: _Form
    subject: str
    totals: _Totals
    weightless: int
    labels: tuple[str, ...]
    layers: dict[LayerName, _Layer]
    cluster_forms: tuple[IdForm, ...] = ()


@dataclass(frozen=True)
class _File:
    checksum: str
    sums: _Sums | None


def write_sums(path: FilePath, sums: Sums | None) -> Path:
    # A label that JSON has no type for, such as a date, becomes text.
    text = json.dumps(_CODEC.encode(sums and _saved_sums(sums)), default=str)
    head = json.dumps(TALLY.head | {"checksum": digest(text)})
    return TALLY.write(path, f'{head[:-1]}, "sums": {text}}}')


def read_sums(path: FilePath) -> Sums | None:
    with TALLY.reading(path) as content, np.errstate(all="ignore"):
        file: _File = _CODEC.decode(_File, content, "tally")
        require_checksum(file.checksum, digest(json.dumps(content["sums"])))
        return None if file.sums is None else _sums(file.sums, "tally.sums")


def _saved_sums(sums: Sums) -> _Sums:
    form = _Form(*(getattr(sums.form, field.name) for field in fields(_Form)))
    layers = {
        name: _Layer(
            list(layer.labels),
            layer.clock.step if layer.clock else None,
            list(map(_saved_pool, layer.pools)),
            None if layer.class_sums is None else _packed(layer.class_sums, "<f8"),
        )
        for name, layer in sums.layers.items()
    }
    totals = _Totals(*sums.totals)
    return _Sums(
        form, sums.subject, totals, sums.weightless, sums.labels, layers, sums.cluster_forms
    )


def _saved_pool(pool: Pool) -> _Pool:
    return _Pool(
        pool.level.shifts,
        pool.level.bucket_bits,
        pool.rounding,
        part=_packed(pool.part, "<i2"),
        cluster=None if pool.cluster is None else _packed(pool.cluster, "<i8"),
        forecast=_packed(pool.forecast, "<f8"),
        moments=_packed(pool.moments, "<f8"),
    )


def _packed(values: Array, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


def _unpacked(text: str, kind: str, size: int | None, where: str) -> Array:
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), kind)
    except ValueError:
        raise UnsoundError(f"{where} must be numbers in base64") from None
    require(len(values) == (size or len(values)) > 0, f"{where} has too few or too many numbers")
    return values.astype(np.intp if "i" in kind else np.float64)


def _sums(saved: _Sums, where: str) -> Sums:
    form, totals = Form(**vars(saved.form)), Totals(*astuple(saved.totals))
    if isinstance(form.every, str):
        # Release 0.2.0 wrote a length that was one of NumPy's numbers as text.
        with suppress(ValueError):
            form = replace(form, every=float(form.every))
    require(len(set(form.by)) == len(form.by), f"{where}.form.by names a column twice")
    require(
        not form.classes or (len(form.classes) > 2 and not form.cluster),
        f"{where}.form must have no classes, or else three or more and no clusters",
    )
    require(
        all(0 <= total < 1e200 for total in totals)
        and totals.squared <= _MOST_LOSS * totals.weight,
        f"{where}.totals holds a sum that no rows could give",
    )
    columns: dict[LayerName, tuple[str, ...]] = {"whole": ()}
    columns |= {"groups": form.by} if form.by else {}
    columns |= {"periods": (form.time,)} if form.time else {}
    columns |= {"classes": ("class",), "losses": ("class",)} if form.classes else {}
    require(saved.weightless >= 0, f"{where}.weightless is negative")
    require(
        saved.layers.keys() == columns.keys() or (saved.weightless and not saved.layers),
        f"{where}.layers must be {listing(list(columns))}",
    )
    layers = {
        name: _layer(layer, name, form, columns[name], f"{where}.layers[{name!r}]")
        for name, layer in saved.layers.items()
    }
    sums = Sums(
        form, saved.subject, layers, totals, saved.weightless, saved.labels, saved.cluster_forms
    )
    for name, layer in layers.items():
        copies = len(form.classes) if name == "classes" else 1
        for pool in layer.pools:
            require(
                math.isclose(pool.cases, copies * sums.n)
                and math.isclose(pool.weight.sum(), copies * totals.weight, rel_tol=1e-6),
                f"{where}.layers[{name!r}] does not add up to the totals",
            )
    return sums


def _layer(
    saved: _Layer, name: LayerName, form: Form, columns: tuple[str, ...], where: str
) -> Layer:
    labels, clock = saved.labels, None
    values = [value for label in labels for value in label]
    require(
        len(set(labels)) == len(labels) <= MAX_PARTS
        and set(map(len, labels)) == {len(columns)}
        and all(value == value for value in values),
        f"{where}.labels must all differ, and have a value for each column",
    )
    if name == "periods":
        clock = Clock(form.dates, form.every, saved.time_step or 0)
        times = [value for value in values if isinstance(value, float)]
        require(
            saved.time_step is not None
            and len(times) + values.count(None) == len(values)
            and clock.holds(times),
            f"{where}.labels must be times, rounded by its time_step",
        )
    if name in ("classes", "losses"):
        present = set(values)
        # Only the classes that occurred have losses.
        places = [k for k in range(len(form.classes)) if name == "classes" or k in present]
        require(
            values == places and set(map(type, values)) == {int},
            f"{where}.labels must number the classes in order",
        )
    require(
        [pool.cluster is not None for pool in saved.pools] == [False, True][: 1 + form.cluster],
        f"{where} needs one pool without clusters, and one with them if the form has any",
    )
    highest = _MOST_LOSS if name == "losses" else 1
    fine, *clustered = (
        _pool(pool, form, len(labels), highest, f"{where}.pools[{i}]")
        for i, pool in enumerate(saved.pools)
    )
    sums = None
    if saved.class_sums is not None:
        shape = len(labels), TERMS, len(form.classes), CELLS
        require(bool(form.classes), f"{where}.class_sums needs classes")
        sums = _unpacked(saved.class_sums, "<f8", math.prod(shape), f"{where}.class_sums")
        sums = sums.reshape(shape)
        require(
            0 <= sums.min() <= sums.max() < 1e200 and sums[:, 0].sum(axis=2).all(),
            f"{where}.class_sums holds a sum that no rows could give",
        )
    return Layer(columns, labels, clock, fine, clustered[0] if clustered else None, sums)


def _pool(saved: _Pool, form: Form, slices: int, highest: float, where: str) -> Pool:
    part = _unpacked(saved.part, "<i2", None, f"{where}.part")
    size, powers, steps = len(part), 4 if form.sample_weight else 1, np.diff(part)
    require(
        (part[0], part[-1]) == (0, slices - 1) and ((steps == 0) | (steps == 1)).all(),
        f"{where}.part must run through all slices in order",
    )
    cluster = None
    if saved.cluster is not None:
        cluster = _unpacked(saved.cluster, "<i8", size, f"{where}.cluster")
        require(not (cluster >> HASH_BITS).any(), f"{where}.cluster must hold hashes")
    forecast = _unpacked(saved.forecast, "<f8", size, f"{where}.forecast")
    # A negative zero would fall in no cell.
    np.abs(forecast, out=forecast)
    require(forecast.max() <= highest, f"{where}.forecast must be from 0 to {highest}")
    moments = _unpacked(saved.moments, "<f8", powers * 2 * size, f"{where}.moments")
    moments = moments.reshape(powers, 2, size)
    cases = moments[0]
    require(
        0 <= moments.min() <= moments.max() < math.inf
        and cases.sum() < 2**63
        and (cases == np.floor(cases)).all()
        and cases.any(axis=0).all()
        and ((moments > 0) == (cases > 0)).all(),
        f"{where}.moments must hold whole cases in each entry, and weights for those cases alone",
    )
    require(saved.rounding in ROUNDINGS.values(), f"{where}.rounding is that of no type of float")
    return Pool(
        part, cluster, forecast, moments, slices, _level(saved, slices, where), saved.rounding
    )


def _level(saved: _Pool, slices: int, where: str) -> Level:
    shifts, bits = saved.shifts, saved.bucket_bits
    require(
        shifts is None or (shifts.shape == (slices,) and 0 <= shifts.min() <= shifts.max() < 64),
        f"{where}.shifts must have a number from 0 to 63 for each slice",
    )
    is_bucketed = shifts is not None and FEWEST_BUCKET_BITS <= bits <= MOST_BUCKET_BITS
    require(is_bucketed or bits == HASH_BITS, f"{where}.bucket_bits is out of range")
    return Level(shifts, bits)
