"""The tally's file: versioned JSON, with each long list of numbers in base64."""

import base64
import json
import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from calibrant.core.arrays import Array
from calibrant.core.documents import Format, digest
from calibrant.core.files import FilePath
from calibrant.data.clusters import HASH_BITS
from calibrant.data.sample import ROUNDINGS
from calibrant.sources.source import MAX_PARTS
from calibrant.stats.scores import Totals
from calibrant.tally.clock import Clock
from calibrant.tally.form import Form, LayerName
from calibrant.tally.grids import FEWEST_BUCKET_BITS, MOST_BUCKET_BITS, Level
from calibrant.tally.layer import Layer
from calibrant.tally.pool import Pool
from calibrant.tally.sums import Sums

TALLY = Format(
    "calibrant-tally",
    version=1,
    noun="Calibrant tally",
    writers="Tally.save",
    max_bytes=512 * 1024**2,
    shrink="Tally fewer groups or periods at once.",
    remake="tally the rows again",
)
# These names are the file format. Add to them; never rename.
_FORM = ("by", "time", "dates", "every", "cluster", "sample_weight", "classes", "positive")


def write_sums(path: FilePath, sums: Sums | None) -> Path:
    text = json.dumps(None if sums is None else _plain_sums(sums), default=str)
    head = json.dumps(TALLY.head | {"checksum": digest(text)})
    return TALLY.write(path, f'{head[:-1]}, "sums": {text}}}')


def read_sums(path: FilePath) -> Sums | None:
    content = TALLY.read(path)
    try:
        TALLY.require_checksum(path, content["checksum"], digest(json.dumps(content["sums"])))
        with np.errstate(all="ignore"):
            return None if content["sums"] is None else _sums(**content["sums"])
    except (_UnsoundError, TypeError, LookupError, AttributeError, ArithmeticError) as error:
        raise TALLY.damaged(path, "its sums do not fit together") from error


def _plain_sums(sums: Sums) -> dict[str, Any]:
    return {
        "form": {name: getattr(sums.form, name) for name in _FORM},
        "subject": sums.subject,
        "totals": sums.totals._asdict(),
        "weightless": sums.weightless,
        "labels": sums.labels,
        "layers": {name: _plain_layer(layer) for name, layer in sums.layers.items()},
    }


def _plain_layer(layer: Layer) -> dict[str, Any]:
    return {
        "labels": layer.labels,
        "time_step": layer.clock and layer.clock.step,
        "pools": [
            {
                "shifts": None if pool.level.shifts is None else pool.level.shifts.tolist(),
                "bucket_bits": pool.level.bucket_bits,
                "rounding": pool.rounding,
                "part": _packed(pool.part, "<i2"),
                "cluster": None if pool.cluster is None else _packed(pool.cluster, "<i8"),
                "forecast": _packed(pool.forecast, "<f8"),
                "moments": _packed(pool.moments, "<f8"),
            }
            for pool in layer.pools
        ],
    }


def _packed(values: Array, kind: str) -> str:
    return base64.b64encode(values.astype(kind).tobytes()).decode()


class _UnsoundError(Exception):
    """A value that no tally could hold."""


def _require(*conditions: object) -> None:
    if not all(conditions):
        raise _UnsoundError


def _unpacked(text: str, kind: str, size: int | None = None) -> Array:
    try:
        values = np.frombuffer(base64.b64decode(text, validate=True), kind)
    except ValueError as error:
        raise _UnsoundError from error
    _require(len(values) == (size or len(values)) > 0)
    return values.astype(np.intp if "i" in kind else np.float64)


def _sums(
    form: dict[str, Any],
    subject: str,
    totals: dict[str, Any],
    weightless: int,
    labels: list[str],
    layers: dict[LayerName, Any],
) -> Sums:
    shape, exact = _form(form), Totals(**totals)
    columns: dict[LayerName, tuple[str, ...]] = {"whole": ()}
    columns |= {"groups": shape.by} if shape.by else {}
    columns |= {"periods": (shape.time,)} if shape.time else {}
    columns |= {"classes": ("class",), "losses": ("class",)} if shape.classes else {}
    _require(_are((subject, *labels), str), type(weightless) is type(exact.missed) is int)
    _require(not layers or layers.keys() == columns.keys(), weightless >= (not layers))
    read = {name: _layer(name, shape, columns[name], **layers[name]) for name in layers}
    sums = Sums(shape, subject, read, exact, weightless, tuple(labels))
    _require(all(0 <= total < 1e200 for total in exact), exact.squared <= 2.1 * exact.weight)
    for name, layer in read.items():
        copies = len(shape.classes) if name == "classes" else 1
        for pool in layer.pools:
            _require(math.isclose(pool.cases, copies * sums.n), pool.cases < 2**63)
            _require(math.isclose(pool.weight.sum(), copies * exact.weight, rel_tol=1e-6))
    return sums


def _form(plain: dict[str, Any]) -> Form:
    _require(tuple(plain) == _FORM)
    form = replace(Form(**plain), by=tuple(plain["by"]), classes=tuple(plain["classes"]))
    _require(_are(form.by, str), len(set(form.by)) == len(form.by), _are([form.time], str | None))
    _require(_are([form.dates, form.cluster, form.sample_weight], bool))
    _require(_are([form.every, form.positive, *form.classes], str | int | float | None))
    _require(len(form.classes) not in (1, 2), not (form.classes and form.cluster))
    return form


def _layer(
    name: LayerName,
    form: Form,
    columns: tuple[str, ...],
    labels: list[list[Any]],
    time_step: int | None,
    pools: list[dict[str, Any]],
) -> Layer:
    slices, clock = list(map(tuple, labels)), None
    values = [value for label in slices for value in label]
    _require(len(set(slices)) == len(slices) <= MAX_PARTS, len(pools) == 1 + form.cluster)
    _require(all(len(label) == len(columns) for label in slices))
    _require(_are(values, str | int | float | None), all(value == value for value in values))
    if name == "periods":
        _require(type(time_step) is int, _are(values, float | None))
        clock = Clock(form.dates, form.every, time_step or 0)
        _require(clock.holds([value for value in values if value is not None]))
    if name in ("classes", "losses"):
        _require(_are(values, int), values == sorted(set(values) & set(range(len(form.classes)))))
        _require(name == "losses" or len(values) == len(form.classes))
    fine, *clustered = (
        _pool(4 if form.sample_weight else 1, len(slices), **pool) for pool in pools
    )
    layer = Layer(columns, slices, clock, fine, clustered[0] if clustered else None)
    _require(fine.cluster is None, all(pool.cluster is not None for pool in clustered))
    for pool in layer.pools:
        _require(np.array_equal(np.unique(pool.part), range(len(slices))))
        _require(
            0 <= pool.forecast.min() <= pool.forecast.max() <= (2.1 if name == "losses" else 1)
        )
    return layer


def _pool(
    powers: int,
    slices: int,
    shifts: list[int] | None,
    bucket_bits: int,
    rounding: float,
    part: str,
    cluster: str | None,
    forecast: str,
    moments: str,
) -> Pool:
    parts = _unpacked(part, "<i2")
    size = len(parts)
    sums = _unpacked(moments, "<f8", powers * 2 * size).reshape(powers, 2, size)
    hashes = None if cluster is None else _unpacked(cluster, "<i8", size)
    _require(
        shifts is None
        or (len(shifts) == slices and all(type(s) is int and 0 <= s < 64 for s in shifts))
    )
    level = Level(None if shifts is None else np.array(shifts), bucket_bits)
    is_bucketed = shifts is not None and FEWEST_BUCKET_BITS <= bucket_bits <= MOST_BUCKET_BITS
    _require(
        type(bucket_bits) is int,
        is_bucketed or bucket_bits == HASH_BITS,
        rounding in ROUNDINGS.values(),
    )
    _require((np.diff(parts) >= 0).all(), hashes is None or not (hashes >> HASH_BITS).any())
    _require(np.isfinite(sums).all(), (sums >= 0).all(), not (sums[0] % 1).any())
    _require(sums[0].any(axis=0).all(), ((sums > 0) == (sums[0] > 0)).all())
    return Pool(
        parts, hashes, np.abs(_unpacked(forecast, "<f8", size)), sums, slices, level, rounding
    )


def _are(values: Any, kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)
