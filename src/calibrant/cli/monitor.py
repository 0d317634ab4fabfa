"""`calibrant monitor`."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from calibrant.cli import exits
from calibrant.cli.objective import ObjectiveOptions
from calibrant.cli.options import OUTPUT, SHARE, Columns, Many, columns_for, period_length
from calibrant.cli.outputs import Outputs
from calibrant.core.errors import InputError
from calibrant.views.text import notify

if TYPE_CHECKING:
    from calibrant.decisions.costs import Costs
    from calibrant.monitor.logs.labels import LabelRequest
    from calibrant.monitor.logs.log import Request
    from calibrant.monitor.monitor import Monitor
    from calibrant.monitor.run import Settings
    from calibrant.monitor.status import MonitorStatus

_Kept = Parameter(group=Group.create_ordered("The state"))


@Parameter(name="*", group=Group.create_ordered("What to watch"))
@dataclass(frozen=True, kw_only=True)
class Watching:
    time: str | None = None
    """When each forecast was made: dates, or numbers such as seasons."""
    every: str | None = None
    """A period's length: hour, day, week, month, quarter, year, decade, or a number."""
    by: Many = ()
    """Watch each group in these columns too, as in `region,device`."""
    policy: str | None = None
    """Watch the probabilities that this policy gives. A new one starts a fresh watch."""
    cost: str | None = None
    """What a false positive and a false negative cost, as in `fp=1,fn=3`."""


@Parameter(name="*", group=Group.create_ordered("Late labels"))
@dataclass(frozen=True, kw_only=True)
class Labelling:
    labels: Annotated[Many, Parameter(consume_multiple=True)] = ()
    """Files that hold the outcomes, if the predictions' files do not."""
    id: str | None = None
    """The column that names each prediction. It joins labels, and makes a retry count once."""
    mature_after: str | None = None
    """Judge a period only this long after its end, as in `12h`, `30d` or `2w`."""
    as_of: str | None = None
    """The present, as a date or `now`. By default, the latest time in the data."""
    label_time: str | None = None
    """When each label came. Those after `--as-of` have not arrived."""
    missing_means_no: bool = False
    """In a period that has matured, no label means no event."""


def monitor(
    *files: str,
    columns: Columns = Columns(),
    watching: Watching = Watching(),
    labelling: Labelling = Labelling(),
    state: Annotated[str | None, _Kept] = None,
    tolerance: Annotated[float | None, SHARE, _Kept] = None,
    acknowledge: Annotated[bool, _Kept] = False,
    replace: Annotated[bool, _Kept] = False,
    outputs: Outputs = Outputs(),
    check: Annotated[bool, Parameter(group=OUTPUT)] = False,
) -> int:
    """Watch calibration over time, with an alarm that stays valid however often it is checked.

    Example: `calibrant monitor preds/*.parquet --labels labels.parquet --id id --prob score
    --outcome y --time scored_at --mature-after 30d --every week --state monitor.json`

    Parameters
    ----------
    files
        Files of predictions, each period whole. With none, show the state.
    state
        The file that remembers past periods. It holds summaries, and no rows.
    tolerance
        The largest mean gap that does not matter; 0 alarms on any. It is kept in the state.
        By default each slice has its own, which tightens toward 0 and 1.
    acknowledge
        End the present watch and its alarms, before reading any files. The history stays.
    replace
        Let these files and options take the place of stored ones, even where something is lost.
    check
        Exit 1 on an alarm; 3 if nothing is judged yet, or the latest judged period is inconclusive.
    """
    from calibrant.monitor.run import Run
    from calibrant.sources.files.paths import expand

    if not files and (state is None or not Path(state).exists()):
        lacking = "" if state is None else f"There is no state {state} yet. "
        raise InputError(f"{lacking}Name files of predictions, or an existing --state to show.")
    if not files and (watching.policy or watching.cost or labelling.labels):
        raise InputError("--labels, --policy and --cost need the predictions. Name their files.")
    policies = [watching.policy] if watching.policy else []
    outputs.check([*expand([*files, *labelling.labels]), *policies], state)
    changes = bool(files) or acknowledge or tolerance is not None
    with _opened(state, tolerance, changes) as opened:
        if acknowledge:
            opened.acknowledge()
        run = Run(opened, replace, notify, _fixed_costs, period_length)
        if files:
            run.ingest(*_requests(files, columns, watching, labelling))
        status = run.status()
        # The state is saved last, so that a run that fails at any step leaves it as it was.
        outputs.deliver(status)
    return _gate(status) if check else exits.OK


def _requests(
    files: Many, columns: Columns, watching: Watching, labelling: Labelling
) -> "tuple[Request, LabelRequest, Settings]":
    from calibrant.monitor.logs.labels import LabelRequest
    from calibrant.monitor.logs.log import Request
    from calibrant.monitor.run import Settings
    from calibrant.monitor.schedule import read_moment
    from calibrant.policy.policy import load

    policy = None if watching.policy is None else load(watching.policy)
    columns = columns if policy is None else columns_for(policy, columns)
    shared = "outcome", "positive", "where", "weight", "count", "cluster", "date_format", "sheet"
    request = Request(
        files,
        columns.forecasts,
        columns.scale,
        classes=columns.labels,
        time=watching.time,
        by=watching.by,
        **{name: getattr(columns, name) for name in shared},
    )
    as_of = None if labelling.as_of is None else read_moment(labelling.as_of, "--as-of")
    labels = LabelRequest(labelling.labels, labelling.id, labelling.label_time, as_of)
    settings = Settings(
        policy=policy,
        cost=watching.cost,
        every=watching.every,
        mature_after=labelling.mature_after,
        missing_means_no=labelling.missing_means_no,
    )
    return request, labels, settings


def _fixed_costs(text: str) -> "Costs":
    from calibrant.decisions.costs import Costs

    named = ObjectiveOptions(cost=text).named_costs
    fp, fn = named.get("fp"), named.get("fn")
    if len(named) != 2 or fp is None or fn is None:
        raise InputError("A monitor takes two fixed costs, as in --cost fp=1,fn=3")
    return Costs(fp=fp, fn=fn)


def _opened(
    state: str | None, tolerance: float | None, changes: bool
) -> "AbstractContextManager[Monitor]":
    from calibrant.monitor.monitor import Monitor

    if state is None:
        return nullcontext(Monitor(tolerance))
    return Monitor.open(state, tolerance) if changes else nullcontext(Monitor.load(state))


def _gate(status: "MonitorStatus") -> int:
    if status.alarm:
        return exits.FAILED
    return exits.OK if status.is_settled else exits.INCONCLUSIVE
