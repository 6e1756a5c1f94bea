"""What a lead can have done to a dataset. Each action has a form and a preview."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal, Self

import pandas as pd
from pydantic import Field, ValidationError

from urc2_tasks.artifacts import fingerprint, table_fingerprint
from urc2_tasks.changes.base import preview
from urc2_tasks.config import Settings
from urc2_tasks.errors import InputError
from urc2_tasks.ledger import actions, runs, schedule, views
from urc2_tasks.ledger.datasets import latest_event
from urc2_tasks.ledger.explorer import Typed
from urc2_tasks.ledger.results import certificates, curations
from urc2_tasks.ledger.review import queue
from urc2_tasks.ledger.review.team import STORABLE
from urc2_tasks.report.certificates import percent
from urc2_tasks.report.words import counted
from urc2_tasks.review import lead_actions
from urc2_tasks.review.access import Membership
from urc2_tasks.review.manage.access import Manager
from urc2_tasks.review.messages import Id, Sent
from urc2_tasks.runner import forms, run_lock
from urc2_tasks.runner.background import to_change
from urc2_tasks.stages.curate import approval
from urc2_tasks.status.datasets import title_of
from urc2_tasks.status.runs import is_asking

LATER = "It then acts on the dataset as that is by then, so it may reach other examples than these."

Percent = Annotated[float, Field(gt=0, lt=100)]
Votes = Annotated[int, Field(ge=0, le=10**7)]
Lines = Annotated[str, Field(max_length=50_000, pattern=STORABLE)]


@dataclass(frozen=True)
class Preview:
    lines: list[str]
    rows: pd.DataFrame = field(default_factory=pd.DataFrame)
    has_work: bool = True
    remarks: list[str] = field(default_factory=list)
    """These may change before the person confirms."""

    @property
    def seen(self) -> str:
        return fingerprint(self.lines, table_fingerprint(self.rows.astype(str)))


class Action(Sent):
    title: ClassVar[str]
    button: ClassVar[str]
    dag: ClassVar[str] = ""
    """Without `urc2_`. An action with none stops other work, and is done at once."""
    takes_a_note: ClassVar[bool] = False

    @classmethod
    def of(cls, typed: Mapping[str, str]) -> Self:
        try:
            return cls.model_validate({name: value.strip() for name, value in typed.items() if value.strip()})
        except ValidationError as error:
            causes = (f"{str(one['loc'][0]).capitalize()}: {one['msg'].lower()}." for one in error.errors())
            raise InputError(" ".join(causes)) from None

    def form(self, manager: Manager) -> dict[str, Any]:
        """For the DAG."""
        return {"dataset": manager.name, **self.model_dump(exclude_none=True, by_alias=True)}

    def preview(self, manager: Manager) -> Preview:
        raise NotImplementedError


class Start(Action):
    title, button, dag = "Start a run", "Start the run", "curate"
    budget: Votes | None = None
    target: Percent | None = None

    def form(self, manager: Manager) -> dict[str, Any]:
        chosen = {
            "label.budget" if self.dag == "label" else "review.budget": self.budget,
            "review.target_error": self.target and self.target / 100,
        }
        return {
            "dataset": manager.name,
            "set": [f"{key}={it}" for key, it in chosen.items() if it is not None],
        }

    def preview(self, manager: Manager) -> Preview:
        dataset, workspace = manager.existing, manager.workspace
        if held := run_lock.holder(workspace, dataset.name):
            raise InputError(f"Run {held.id} holds {dataset.name}. Wait for its end, or cancel it.")
        settings = forms.run_settings(workspace, self.form(manager), manager.host.scheduler.default_profile())
        run_lock.check(workspace, dataset, settings, self.kind)
        with manager.ledger.read() as connection:
            if any(one.kind in runs.WITH_REVIEW for one in actions.unfinished(connection, dataset.name)):
                raise InputError("A run is about to begin already.")
            if self.kind == "curate" and not schedule.has_training_labels(connection, dataset):
                raise InputError("No training example has a label yet. Label them from seeds first.")
            size = views.counts(connection, "current_labels", [], dataset=dataset.name)["examples"].sum()
        return Preview([f"{dataset.name} has {counted(size, 'example')}.", *self.plan(settings)])

    @property
    def kind(self) -> runs.Kind:
        return next(kind for kind in runs.WITH_REVIEW if kind == self.dag)

    def plan(self, settings: Settings) -> list[str]:
        review, target = settings.review, settings.review.target_error
        return [
            *_models(settings),
            f"It asks for at most {counted(review.budget, 'vote')}, "
            f"and waits for them at most {review.timeout_hours:g} hours.",
            *(
                [f"It stops once at most {percent(target)} of the labels are certified wrong."]
                if target
                else []
            ),
            f"To change over {percent(settings.approval.max_share)} of a round, it needs approval.",
            "Labels change only when it publishes its release, and that can be undone.",
        ]


class DryRun(Start):
    title, button = "Dry run", "Start the dry run"

    def form(self, manager: Manager) -> dict[str, Any]:
        return super().form(manager) | {"dry_run": True}

    def plan(self, settings: Settings) -> list[str]:
        ending = "It asks for no votes and changes no label. It then shows what a run would change."
        return [*_models(settings), ending]


class Label(Start):
    title, button, dag = "Label from seeds", "Start the labelling", "label"

    def plan(self, settings: Settings) -> list[str]:
        votes = counted(settings.label.budget, "vote")
        return [f"Those with no label get one, by the labelled ones and by at most {votes}."]


class Certify(Start):
    title, button, dag = "Certify", "Draw the sample", "certify"
    budget: Annotated[Votes, Field(ge=10)] | None = None
    round: Typed | None = None

    def form(self, manager: Manager) -> dict[str, Any]:
        chosen = {"votes": self.budget, "round": self.round, "target": self.target and self.target / 100}
        return {"dataset": manager.name} | {name: value for name, value in chosen.items() if value}

    def preview(self, manager: Manager) -> Preview:
        dataset, found = manager.existing, super().preview(manager)
        with manager.ledger.read() as connection:
            release, now = (
                curations.latest_release(connection, dataset, held_too=True),
                latest_event(connection, dataset),
            )
            is_same = release and certificates.has_same_labels(connection, dataset, release.run_id, now)
        if release is None or self.round:
            return found
        other = (
            "The labels have changed since the latest release, so it gets no certificate. Start a run first."
        )
        return replace(found, remarks=[f"The release of run {release.run_id} gets it." if is_same else other])

    def plan(self, settings: Settings) -> list[str]:
        which = f"round {self.round}" if self.round else "all the training labels"
        target = settings.review.target_error
        return [
            f"Reviewers get a blind, random sample of {which}: at most {settings.certify.votes:,} votes.",
            *([f"It stops once {percent(target)} is met, or clearly missed."] if target else []),
            "The certificate bounds the share of labels that they would overturn. No label changes.",
        ]


class Approve(Action):
    title, button, dag = "Approve the changes", "Approve", "approve"
    run: Id

    def preview(self, manager: Manager) -> Preview:
        changes = approval.changes_of(approval.waiting_run(manager.workspace, manager.name, self.run))
        rows = changes.rows.drop(columns=["round", "lane", "reason", "decider"])
        return Preview([*changes.lines(), "To refuse them, cancel the run."], rows)


class Change(Action):
    takes_a_note = True

    def form(self, manager: Manager) -> dict[str, Any]:
        form: dict[str, Any] = super().form(manager) | {"dry_run": False}
        return form | {"ids": form["ids"].splitlines()} if "ids" in form else form

    def preview(self, manager: Manager) -> Preview:
        change = to_change(self.dag, self.form(manager), manager.host.inbox)
        plan = preview(manager.workspace, manager.existing.name, change)
        with manager.ledger.read() as connection:
            held = change.waits_for_runs(connection, manager.existing) and runs.active(
                connection, manager.name
            )
        waits = (
            [f"Run {held.id} holds the dataset, so this is queued until that ends.", LATER] if held else []
        )
        lines = plan.lines if manager.caller.leads_all() else plan.own_lines
        return Preview(lines, plan.rows.drop(columns=list(plan.hidden)), bool(plan.write), waits)


class Undo(Change):
    title, button, dag = "Undo a run", "Undo it", "undo"
    run: Id
    lane: Literal["llm", "human", "none"] | None = None
    reviewer: Typed | None = None


class Classes(Change):
    title, button, dag = "Change classes", "Change them", "classes"
    action: Literal["add", "rename", "merge", "retire"]
    name: Typed = Field(serialization_alias="class")
    to: Typed | None = None
    words: Typed | None = None


class Erase(Change):
    title, button, dag = "Erase examples", "Erase them for good", "erase"
    ids: Lines


class Withdraw(Change):
    title, button, dag = "Withdraw a round", "Withdraw it", "correct"
    round: Typed

    def form(self, manager: Manager) -> dict[str, Any]:
        return super().form(manager) | {"action": "withdraw"}


class Stop(Action):
    def stops(self, manager: Manager) -> str | None:
        """The token or the owner of the work that it cancels."""
        return None

    def perform(self, manager: Manager) -> None:
        raise NotImplementedError


class Close(Stop):
    title, button = "Close the review", "Close it"
    run: Id

    def preview(self, manager: Manager) -> Preview:
        if not is_asking(run := lead_actions.active_run(manager.ledger, manager.name, self.run)):
            raise InputError(f"Run {run.id} has no open review.")
        with manager.ledger.read() as connection:
            left = [
                f"Open requests, which carry over to the next run: {queue.open_count(connection, run.id):,}."
            ]
        return Preview([f"Run {run.id} goes on with the votes that it has."], remarks=left)

    def perform(self, manager: Manager) -> None:
        seat = Membership(manager.host, manager.ledger, manager.existing, manager.caller.login, "lead")
        lead_actions.close_review(seat, self.run)


class Cancel(Stop):
    title, button = "Cancel the run", "Cancel it"
    run: Id

    def preview(self, manager: Manager) -> Preview:
        run = lead_actions.active_run(manager.ledger, manager.name, self.run)
        return Preview(
            [f"Run {run.id} ends, and changes no label. The next run reuses its votes and its work."]
        )

    def stops(self, manager: Manager) -> str:
        return lead_actions.active_run(manager.ledger, manager.name, self.run).owner

    def perform(self, manager: Manager) -> None:
        with manager.ledger.write() as connection:
            runs.end(connection, self.run, "cancelled", f"{manager.caller.login} cancelled it")


class Dismiss(Stop):
    title, button = "Take it off the list", "Take it off"
    which: Typed

    def preview(self, manager: Manager) -> Preview:
        if (found := self._found(manager)).state == "failed":
            return Preview([f"{title_of(found)} failed.", found.result])
        return Preview([f"{title_of(found)} will not be carried out."])

    def stops(self, manager: Manager) -> str | None:
        return None if self._found(manager).state == "failed" else self.which

    def perform(self, manager: Manager) -> None:
        was = self._found(manager).state
        with manager.ledger.write() as connection:
            if not actions.move(
                connection, self.which, "dismissed" if was == "failed" else "cancelled", only=(was,)
            ):
                raise InputError("It has begun meanwhile.")

    def _found(self, manager: Manager) -> actions.Action:
        with manager.ledger.read() as connection:
            found = actions.find(connection, self.which)
        if not found or found.dataset != manager.name or found.state not in ("queued", "waiting", "failed"):
            raise InputError("It is not on the list, or has begun.")
        return found


ACTIONS: dict[str, type[Action]] = {
    "start": Start,
    "dry-run": DryRun,
    "label": Label,
    "certify": Certify,
    "approve": Approve,
    "close": Close,
    "cancel": Cancel,
    "undo": Undo,
    "classes": Classes,
    "erase": Erase,
    "withdraw": Withdraw,
    "dismiss": Dismiss,
}


def _models(settings: Settings) -> list[str]:
    llms = [str(llm.model) for llm in settings.llms.values() if llm.backend != "none"]
    return [
        f"Teachers: {', '.join(teacher.title for teacher in settings.teachers)}.",
        f"LLM: {', '.join(llms)}." if llms else "It asks no LLM.",
    ]
