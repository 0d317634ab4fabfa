"""One run of a monitor over files: square the options with the state, read, and add the rows."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from calibrant.core.errors import InputError, listing
from calibrant.core.result import LeftOut
from calibrant.core.wording import fold, percent
from calibrant.data.dataset import Dataset, Names
from calibrant.decisions.costs import Costs
from calibrant.monitor.ingestion import Ingestion
from calibrant.monitor.logs.labels import LabelReader, LabelRequest
from calibrant.monitor.logs.log import Log, Request
from calibrant.monitor.logs.periods import SpooledLog
from calibrant.monitor.logs.reader import LogReader
from calibrant.monitor.monitor import Monitor
from calibrant.monitor.schedule import Schedule, are_dates, read_wait, require_same_kind, span_of
from calibrant.monitor.state import Memory
from calibrant.monitor.status import Delay, MonitorStatus
from calibrant.policy.codec import checksum_of, encode
from calibrant.policy.policy import Policy
from calibrant.sources.columns.expressions import split_list


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What a run asks for beside its files. Texts are as typed, and None keeps what is stored."""

    policy: Policy | None = None
    cost: str | None = None
    every: str | None = None
    mature_after: str | None = None
    missing_means_no: bool = False


@dataclass
class Run:
    """With `replace`, options and rows take the place of stored ones whatever is lost.

    A state keeps the costs and the length of a period as they were typed, so the caller says how
    to read those.
    """

    monitor: Monitor
    replace: bool
    notify: Callable[[str], None]
    read_costs: Callable[[str], Costs]
    read_length: Callable[[str | None], Any]

    def __post_init__(self) -> None:
        self.memory = Memory.of(self.monitor.history)
        self.left_out: list[LeftOut] = []
        self.delays: tuple[Delay, ...] = ()
        self.monitor.costs = self.read_costs(self.memory.cost) if self.memory.cost else None

    def ingest(self, request: Request, labels: LabelRequest, settings: Settings) -> None:
        """Read the files, and add each of their periods to the monitor."""
        policy = settings.policy
        if request.scale == "score" and not (policy and policy.calibrator):
            raise InputError("A --score is not a probability. Give the --policy that makes it one.")
        self._settle_policy(policy)
        self._settle_costs(settings.cost)
        costs = self.monitor.costs
        if policy and policy.rule and costs and policy.rule != costs.rule:
            self.notify(
                f"The realised cost is that of acting from {percent(costs.threshold)}, as --cost "
                "implies. The policy's own rule differs."
            )
        by = self._settled_groups(request.by)
        unwatched = tuple(_lacking(policy.by if policy else (), by))
        every = self._settled_length(settings.every)
        request = replace(request, by=by + unwatched, like=policy.layout if policy else None)
        with ExitStack() as cleanup:
            reader = LogReader(request, labels, cleanup)
            log = reader.read()
            for notice in reader.notices:
                self.notify(notice)
            unwatched = tuple(name for name in log.groups if not _lacking((name,), unwatched))
            ingestion = Ingestion(
                self.monitor,
                self.memory,
                self._schedule(log, every, settings.mature_after, labels.as_of),
                partial(_watched, reader.labels, policy),
                has_outcomes=reader.labels.name is not None,
                has_label_times=labels.time is not None,
                unwatched=unwatched,
                missing_means_no=settings.missing_means_no,
                replace=self.replace,
            )
            ingestion.run(cleanup.enter_context(closing(log.periods(ingestion.schedule))))
        for notice in ingestion.notices:
            self.notify(notice)
        self.left_out, self.delays = reader.left_out + ingestion.left_out, ingestion.delays
        self.memory.by = [name for name in log.groups if name not in unwatched]
        if reader.labels.name or not self.memory.subject:
            names = reader.labels.name or "outcomes to come", reader.forecast_name
            self.memory.subject = Names(
                *names, is_calibrated=bool(policy and policy.calibrator)
            ).subject
        self.memory.keep_in(self.monitor.history)

    def status(self) -> MonitorStatus:
        status = self.monitor.status()
        blank = np.where(np.isin(status.periods, self.memory.unpriced), np.nan, 0)
        return replace(
            status,
            subject=self.memory.subject or status.subject,
            tracks=tuple(
                track if track.cost is None else replace(track, cost=track.cost + blank)
                for track in status.tracks
            ),
            left_out=tuple(dropped for dropped in self.left_out if dropped.rows),
            delays=self.delays,
        )

    def _settle_policy(self, policy: Policy | None) -> None:
        fingerprint = "" if policy is None else checksum_of(encode(policy))
        if fingerprint == self.memory.policy:
            return
        if policy is None and not self.replace:
            raise InputError(
                "This state watches a policy's probabilities. Give the same --policy or, to start "
                "a fresh watch without one, add --replace."
            )
        if self.monitor.status().watched_from is not None:
            self.monitor.acknowledge("new policy")
            self.notify("The policy has changed, so a fresh watch begins. The history stays.")
        self.memory.policy = fingerprint

    def _settle_costs(self, typed: str | None) -> None:
        if typed is None and not self.replace:
            return
        costs = None if typed is None else self.read_costs(typed)
        if costs != self.monitor.costs:
            if self.memory.cost:
                self.notify(f"The stored --cost {self.memory.cost} no longer applies.")
            periods = self.monitor.history.periods
            judged = [label for label, period in periods.items() if not period.is_pending]
            self.memory.unpriced = judged if costs else []
            self.monitor.costs, self.memory.cost = costs, typed or ""

    def _settled_groups(self, typed: tuple[str, ...]) -> tuple[str, ...]:
        stored = tuple(self.memory.by)
        lacking = _lacking(stored, typed)
        if lacking and self.replace:
            self.notify(f"No longer watching --by {listing(lacking)}, because of --replace.")
        elif lacking:
            self.notify(
                f"Still watching --by {listing(lacking)}, as before. To stop, add --replace."
            )
            return (*stored, *_lacking(tuple(split_list(typed)), stored))
        return typed

    def _settled_length(self, typed: str | None) -> Any:
        stored = self.read_length(self.memory.every or None)
        every = stored if typed is None else self.read_length(typed)
        if stored is not None and every != stored:
            raise InputError(
                f"This state has periods of --every {self.memory.every}, which cannot change. "
                "Leave the option out, or name a new --state."
            )
        return every

    def _schedule(self, log: SpooledLog, every: Any, wait: str | None, as_of: Any) -> Schedule:
        chosen = log.default_length() if every is None else every
        self.memory.every = chosen if isinstance(chosen, str) else f"{chosen:.15g}"
        if every is None:
            self.notify(f"Using --every {self.memory.every}. A state keeps that for good.")
        ends = [end for p in self.monitor.history.periods.values() for end in span_of(p)]
        for end in ends:
            require_same_kind("the state", end, log.latest)
        require_same_kind("--as-of", as_of, log.latest)
        if as_of is None:
            as_of = np.fmax.reduce([*ends, *log.latest])
        return Schedule(chosen, as_of, None if wait is None else read_wait(wait, are_dates(as_of)))


def _lacking(names: tuple[str, ...], typed: tuple[str, ...]) -> list[str]:
    present = {fold(text) for text in (*typed, *split_list(typed))}
    return [name for name in names if fold(name) not in present]


def _watched(labels: LabelReader, policy: Policy | None, log: Log) -> Dataset:
    """Give a log's rows the probabilities to watch."""
    rows = labels.rows_of(log)
    if policy is None or policy.calibrator is None:
        return rows.as_probabilities()
    folded = {fold(name): coded for name, coded in log.by.items()}
    groups = {name: folded[fold(name)] for name in policy.by}
    return policy.calibrator.calibrate(replace(rows, policy_groups=groups))
