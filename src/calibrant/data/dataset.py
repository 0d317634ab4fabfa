"""The arguments that describe rows, and the validated rows that every function works on."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from calibrant.core.arrays import Array, Column, Flags, Floats, Ints
from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.data.classes import USUAL_PAIR, Layout
from calibrant.data.clusters import IdForm
from calibrant.data.forecasts import Scale
from calibrant.data.frames import Columns
from calibrant.data.groups import Coded
from calibrant.data.labels import Fault, Label, LabelError, Labels
from calibrant.data.sample import Sample

if TYPE_CHECKING:
    from calibrant.policy.steps import Chain
    from calibrant.stats.bins import Binning
    from calibrant.stats.decomposition import Decomposition

ScoringRule: TypeAlias = Literal["brier", "log_loss"]
# What rows may be unfit for. A rule, and a tally that may later serve one, need a known event.
Task: TypeAlias = Literal[
    "group fix", "one event", "rule", "cost matrix", "monitor", "monitored costs"
]
# How many standard errors make it clear that columns are out of order.
CLEARLY = 4

Rows: TypeAlias = Ints | Flags | slice

# The arguments that are one column each, beside the outcome and the forecast.
SINGLE_COLUMNS = "sample_weight", "count", "time", "labelled", "split", "ids"

_NOTHING: Mapping[Any, Any] = {}
_ROW_FIELDS = "outcome", "forecast", "sample_weight", "count", "cluster", "time", "known", "place"


class Arguments(NamedTuple):
    """Rows as the caller gave them: each column is its values, or its name in a source.

    `y_true` may be a tally. With none, or where a row is not `labelled`, the outcome is still
    unknown. `models` are rival forecasts, in the place of `y_prob`. `amounts` are a rule's costs or
    odds for each row. Rows for a fitted calibrator are read `like` those that it was fitted on,
    with the groups that it needs, `policy_by`. `keep_clusters` keeps the clusters' own values too,
    and `by_class` reads even two columns as classes with a top label.
    """

    y_true: Any
    y_prob: Columns | None = None
    sample_weight: Column | None = None
    count: Column | None = None  # type: ignore[assignment]
    cluster: Columns | None = None
    positive: object = None
    classes: Labels = None
    scale: Scale = "probability"
    by: Columns | None = None
    time: Column | None = None
    labelled: Column | None = None
    split: Column | None = None
    ids: Column | None = None
    amounts: Mapping[str, Column] = _NOTHING
    models: Columns | None = None
    like: Layout | None = None
    policy_by: Sequence[str] | Mapping[str, Column] = ()
    keep_clusters: bool = False
    by_class: bool = False


class Names(NamedTuple):
    """What the user calls the columns. `columns` are the forecast's, if the source named them."""

    outcome: str = "outcomes"
    forecast: str = "forecasts"
    columns: tuple[str, ...] = ()
    time: str = "time"
    split: str = "split"
    is_calibrated: bool = False

    @property
    def subject(self) -> str:
        calibrated = ", calibrated by the policy," * self.is_calibrated
        return f"{self.forecast}{calibrated} against {self.outcome}"


# Not frozen, which would double the time of a score on a thousand rows. Nothing changes one.
@dataclass(eq=False)
class Dataset(ABC):
    """Validated rows, none of weight 0. Each kind of forecast is a subclass, in `kinds`.

    `forecast` is on the stated `scale`. `layout` says which class each of its columns was, where
    there is anything to say, and `labels` are the outcomes that occur, unless they were plain zeros
    and ones. `known` marks the labelled rows, unless all are. `extra` holds what else was asked
    for: `split`, `ids`, each of the amounts and, under `cluster_key`, the clusters' own values.
    `models` holds rival forecasts, of which `forecast` is the first. Once some rows have been left
    out, `place` says where the others were among those that were read.
    """

    kind: ClassVar[str]
    # Why the kind cannot do a task. `{size}` is its number of classes.
    cannot: ClassVar[Mapping[Task, str]] = _NOTHING

    outcome: Array
    forecast: Array
    scale: Scale = "probability"
    layout: Layout | None = None
    sample_weight: Floats | None = None
    count: Floats | None = None
    cluster: Ints | None = None
    time: Array | None = None
    known: Flags | None = None
    groups: Mapping[str, Coded] = field(default_factory=dict)
    policy_groups: Mapping[str, Coded] = field(default_factory=dict)
    extra: Mapping[str, Array] = field(default_factory=dict)
    models: Mapping[str, Array] = field(default_factory=dict)
    names: Names = Names()  # noqa: RUF009 (a tuple)
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()
    labels: tuple[Label, ...] = ()
    order_is_assumed: bool = False
    cluster_forms: tuple[IdForm, ...] = ()
    place: Ints | None = None

    def __len__(self) -> int:
        return len(self.outcome)

    @property
    def n(self) -> int:
        """The number of cases."""
        return len(self.outcome) if self.count is None else int(self.count.sum())

    @property
    def subject(self) -> str:
        return self.names.subject

    @property
    def weight(self) -> Floats | None:
        """What each row counts for in a point estimate."""
        if self.sample_weight is None or self.count is None:
            return self.count if self.sample_weight is None else self.sample_weight
        return self.sample_weight * self.count

    @property
    def total(self) -> float:
        weight = self.weight
        return len(self.outcome) if weight is None else float(weight.sum())

    @property
    def classes(self) -> tuple[Label, ...]:
        """The class of each column of `forecast`, where it has several."""
        return ()

    def take(self, rows: Rows) -> Self:
        taken: dict[str, Any] = {
            name: column[rows]
            for name in _ROW_FIELDS
            if (column := getattr(self, name)) is not None
        }
        for name in ("extra", "models"):
            taken[name] = {key: column[rows] for key, column in getattr(self, name).items()}
        for name in ("groups", "policy_groups"):
            held = getattr(self, name).items()
            taken[name] = {key: Coded(codes[rows], values) for key, (codes, values) in held}
        return replace(self, **taken)

    def without(self, dropped: Flags, reason: str) -> Self:
        """Leave rows out and count them. A group that had no others goes too."""
        if not dropped.any():
            return self
        kept = self.take(rows := np.flatnonzero(~dropped))
        place = rows if kept.place is None else kept.place
        groups = {name: coded.take(slice(None)) for name, coded in kept.groups.items()}
        left_out = (*self.left_out, LeftOut(int(dropped.sum()), reason))
        return replace(kept, groups=groups, left_out=left_out, place=place)

    def with_probabilities(self, probabilities: Array) -> Self:
        """Give the same rows other forecasts, such as calibrated ones."""
        return replace(self, forecast=probabilities, scale="probability")

    def require(self, task: Task) -> None:
        """Refuse a task that this kind cannot do."""
        if task in self.cannot:
            raise InputError(self.cannot[task].format(size=f"{len(self.classes):,}"))

    def check_order(self) -> None:
        """Refuse an order of the columns that was only assumed, if the forecasts contradict it."""
        rows = self.take(self.known) if self.order_is_assumed and self.known is not None else self
        if self.order_is_assumed and len(rows) and rows.looks_reordered():
            classes = (self.layout or USUAL_PAIR).classes
            raise LabelError(
                "It is unclear which class each column is: the forecasts contradict the order "
                f"{listing(classes)}. List the label of each column, in order, with classes=.",
                Fault.UNCLEAR_ORDER,
                self.labels,
            )

    def looks_reordered(self) -> bool:
        """Tell whether the forecasts would clearly fit better with their columns reordered."""
        return False

    def sample(self, outcome: Flags, forecast: Array) -> Sample:
        """Give a yes-or-no question the weights, counts and clusters of these rows."""
        return Sample(outcome, forecast, self.sample_weight, self.count, self.cluster)

    @property
    @abstractmethod
    def target(self) -> Sample:
        """The one yes-or-no question that stands for the rows."""

    def class_targets(self) -> Iterator[Sample]:
        """Yield the further yes-or-no questions, one for each of `classes`."""
        return iter(())

    def class_sums(self, rows: Ints) -> Floats:
        """Sum each of `classes` over some rows, as `stats.classwise` does."""
        raise NotImplementedError

    @abstractmethod
    def as_probabilities(self) -> Self:
        """Return rows whose `target` holds probabilities, though the forecasts were logits."""

    @abstractmethod
    def losses(self, rule: ScoringRule) -> Floats:
        """Return each row's loss."""

    @abstractmethod
    def score(self, rule: ScoringRule) -> float:
        """Return the mean loss."""

    @abstractmethod
    def auc(self) -> float: ...

    @abstractmethod
    def decompose(
        self, rule: ScoringRule, n_bins: int | None, binning: "Binning"
    ) -> "Decomposition": ...

    @property
    @abstractmethod
    def predicted(self) -> Array:
        """Each row's likeliest outcome."""

    @property
    @abstractmethod
    def unchanged(self) -> "Chain":
        """The steps that only turn the forecasts into the probabilities that they state."""

    @abstractmethod
    def fixes(self) -> tuple[list[str], list[str]]:
        """Name the methods worth trying on these rows, and those among them that are too slow."""


def cluster_key(place: int) -> str:
    return f"cluster {place}"
