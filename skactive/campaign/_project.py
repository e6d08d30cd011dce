"""The operations on a campaign, each as one transaction, and the choice of rows for a query."""

import json
import secrets
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Any, NamedTuple

from skactive._checks import check_count
from skactive._learner.base import draw_seed
from skactive.adapters._pipelines import check_texts
from skactive.campaign import _sample
from skactive.campaign._data import Data
from skactive.campaign._model import SyncedLearner, load_stability, next_stability, save_stability
from skactive.campaign._store import records
from skactive.campaign._store.file import CampaignFile, create_tables, get_setting, set_setting
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id, Tags, check_pairing, check_tags, checked_tags, preview

# Accuracy is estimated from shared rows, so again="auto" first gives each labeller this many.
_MIN_SHARED = 20


class QueryOptions(NamedTuple):
    """The arguments of `Campaign.query` that say which rows are wanted, and for whom."""

    audit: bool
    labeler: str | None
    again: bool | str


class Project:
    """A file, a pool and a learner. The file alone holds state, so processes can share it."""

    _last_read: tuple[Any, Ledger] | None = None  # the file's version then, and its ledger

    def __init__(
        self,
        path: Path,
        learner: Any,
        data: Data,
        *,
        audit_size: int,
        accept_changes: bool,
        consensus: bool | None,
        tags: Any,
        trusted: Any,
        metadata: Any,
    ) -> None:
        _check_metadata(metadata)
        if not isinstance(consensus, bool | None):
            raise TypeError(f"consensus must be True, False or None, got {consensus!r}.")
        trusted = _check_trusted(trusted)
        check_count(audit_size, "audit_size", minimum=0)
        if audit_size >= len(data.ids):
            raise ValueError(
                f"audit_size={audit_size} leaves none of the {len(data.ids)} rows to learn from. "
                "Choose a smaller one."
            )
        self.file, self.data, self.model = CampaignFile(path), data, SyncedLearner(learner, data)
        if (tags := check_tags(tags)) is not None:
            self.model.check_supports_lists(tags=True)
        check_texts(learner.estimator, data.X, "X")
        if self.file.is_new():
            _check_consensus_is_on(trusted, bool(consensus))
            self._create()
        with self.file.transaction(write=accept_changes) as db:
            data.check_size(db)
            if accept_changes:
                _sample.keep_pool_size(db)
                data.store_pool(db)
            data.check_rows(db)
            self._display_is_new = data.check_display(db)
            ledger, stored_seed = self.read(db), get_setting(db, "seed")
            was_trusted, was_noted = get_setting(db, "trusted") or [], get_setting(db, "metadata")
        _check_consensus_is_on(trusted, bool(ledger.consensus) if consensus is None else consensus)
        if (
            tags not in (None, ledger.tags)
            or consensus not in (None, bool(ledger.consensus))
            or trusted not in (None, was_trusted)
        ):
            self._configure(consensus, tags, trusted)
        if metadata is not None and json.dumps(metadata) != json.dumps(was_noted):
            with self.file.transaction(write=True) as db:
                set_setting(db, "metadata", metadata)
        if learner.random_state is None:
            self.model.learner.set_params(random_state=stored_seed)
        if len(ledger.audit) < audit_size:
            self._draw_audit(audit_size)
        if hasattr(learner, "y_") and not ledger.latest:
            warnings.warn(
                "The campaign starts from an untaught clone of this learner. To use the labels "
                "that it was taught, put their rows in X and pass them to Campaign.teach.",
                stacklevel=3,
            )

    def read(self, db: Connection) -> Ledger:
        """The ledger, which is shared between calls while the file stays as it is."""
        # What a transaction has changed may yet be rolled back, so it is given no version.
        version, last = None if db.total_changes else records.version(db), self._last_read
        if last and version and version == last[0]:
            return last[1]
        ledger = Ledger.read(db, self.model.classifies, last[1].consensus if last else None)
        self._last_read = version, ledger
        return ledger

    def ledger(self) -> Ledger:
        with self.file.transaction() as db:
            return self.read(db)

    def query(
        self,
        n: int | None,
        options: QueryOptions,
        source: str | None = None,
        deliver: Callable[[Connection, Ledger, list[Id]], None] | None = None,
    ) -> list[Id]:
        """Pick rows and make them pending, unless `deliver` raises."""
        check_count(n, "n", minimum=0, optional=True)
        audit, labeler, _ = options
        check_labeler(labeler)
        # The model works with no lock held, so another process may take the same rows meanwhile.
        while True:
            with self.file.transaction() as db:
                ledger, stability = self.read(db), load_stability(db)
            ids = _pick(self.model, ledger, n, options)
            update = None if audit else next_stability(stability, self.model, ledger)
            with self.file.transaction(write=True) as db:
                now = self.read(db)
                if not all(
                    _is_wanted(id_, now, options) and (id_ in now.latest) == (id_ in ledger.latest)
                    for id_ in ids
                ):
                    continue
                if ids:
                    action = records.add_action(db, "query", source)
                    self._add_holds(db, action, ids, "pending", labeler)
                if update is not None:
                    save_stability(db, update)
                if ids and self._display_is_new:
                    self.data.store_display(db)
                if deliver is not None:
                    deliver(db, ledger, ids)
            self._display_is_new &= not ids
            return ids

    def peek(self, n: int | None, audit: bool, besides: Any) -> list[Id]:
        """The rows that a query would hand out if those `besides` were pending."""
        check_count(n, "n", minimum=0, optional=True)
        out = dict.fromkeys(self.data.ids.checked(besides))
        size = self.model.learner.batch_size if n is None else n
        with self.file.transaction() as db:
            ledger, stability = self.read(db), load_stability(db)
        if audit:
            return [id_ for id_ in _open_audit_rows(ledger) if id_ not in out][:size]
        ids = self.model.query(ledger, size, out)
        with self.file.transaction() as db:
            picked = set(records.reading_order(db))
        if (update := next_stability(stability, self.model, ledger, picked)) is not None:
            with self.file.transaction(write=True) as db:
                save_stability(db, update)
        return ids

    def teach(
        self,
        ids: Any,
        labels: Any,
        labeler: str | None,
        source: str | None = None,
        *,
        picked: bool = False,
    ) -> int:
        """Store labels. Returns the action, or 0 if there were none.

        Those from a `source` have been matched to the classes, so one may be text among numbers.
        Rows that were `picked` are recorded as handed out and answered in one step.
        """
        check_labeler(labeler)
        listed = self.data.ids.checked(ids)
        check_pairing(ids, listed, labels)
        with self.file.transaction(write=True) as db:
            ledger = self.read(db)
            by_id = self.model.checked_labels(listed, labels, ledger, may_mix=source is not None)
            if ledger.consensus and labeler is None:
                _check_not_assigned(listed, ledger)
            action = self.store_answers(db, "teach", source, by_id, dict.fromkeys(by_id, labeler))
            if picked:
                new = [i for i in by_id if i not in ledger.latest and i not in ledger.pending]
                self._add_holds(db, action, new, "pending", labeler)
                records.close_holds(db, action, new)
                if new and self._display_is_new:
                    self.data.store_display(db)
        self._display_is_new &= not (picked and new)
        return action

    def store_answers(
        self,
        db: Connection,
        kind: str,
        source: str | None,
        labels: dict[Id, Any],
        labelers: dict[Id, str | None],
    ) -> int:
        if not labels:
            return 0
        action = records.add_action(db, kind, source)
        self.data.register(db, labels)
        records.add_answers(db, action, labels, labelers)
        return action

    def skip(self, ids: Any, labeler: str | None) -> int:
        """Mark rows as skipped. Returns the action, or 0 if there were none."""
        check_labeler(labeler)
        listed = dict.fromkeys(self.data.ids.checked(ids))
        with self.file.transaction(write=True) as db:
            ledger = self.read(db)
            final = ledger.consensus.settled if ledger.consensus else ledger.latest
            if labeled := [i for i in listed if i in final and not ledger.is_under_review(i)]:
                raise ValueError(
                    f"Rows that have a label cannot be skipped: ids {preview(labeled)}. Leave them "
                    "out, or withdraw them first. Nothing was changed."
                )
            if not (new := [id_ for id_ in listed if id_ not in ledger.skipped]):
                return 0
            action = records.add_action(db, "skip")
            records.close_holds(db, action, new)
            self._add_holds(db, action, new, "skipped", labeler)
            return action

    def release(self, ids: Any, *, skipped_too: bool = True) -> None:
        listed = self.data.ids.checked(ids)
        with self.file.transaction(write=True) as db:
            ledger = self.read(db)
            held = ledger.pending.keys() | (ledger.skipped.keys() if skipped_too else set())
            if freed := held.intersection(listed):
                records.close_holds(db, records.add_action(db, "release"), freed)

    def withdraw(self, ids: Any) -> None:
        listed = dict.fromkeys(self.data.ids.checked(ids))
        with self.file.transaction(write=True) as db:
            if labeled := list(filter(self.read(db).latest.__contains__, listed)):
                records.withdraw(db, labeled)

    def undo(self, ids: Any, labeler: str | None) -> None:
        check_labeler(labeler)
        listed = dict.fromkeys(self.data.ids.checked(ids))
        with self.file.transaction(write=True) as db:
            rows = defaultdict(list)
            for id_ in listed:
                action, kind = records.last_step(db, id_, labeler) or (0, None)
                if kind not in ("teach", "skip"):
                    raise ValueError(_nothing_to_undo(id_, labeler, is_imported=bool(kind)))
                rows[action].append(id_)
            for action, own in rows.items():
                records.undo_rows(db, action, own)

    def _create(self) -> None:
        with self.file.transaction(write=True, create=True) as db:
            if create_tables(db):
                set_setting(db, "seed", secrets.randbits(32))
                self.data.store_pool(db)

    def _configure(self, consensus: bool | None, tags: Tags, trusted: list[str] | None) -> None:
        with self.file.transaction(write=True) as db:
            if tags is not None:
                answers = [answer for answer in records.history(db) if not answer.undone]
                last = {(answer.id, answer.labeler): answer.label for answer in answers}
                checked_tags([id_ for id_, _ in last], list(last.values()), tags)
                set_setting(db, "tags", tags)
            if consensus is not None:
                set_setting(db, "consensus", consensus)
            if trusted is not None:
                set_setting(db, "trusted", trusted)

    def _draw_audit(self, size: int) -> None:
        with self.file.transaction(write=True) as db:
            if len(self.read(db).audit) < size:
                seed = draw_seed(self.model.learner.random_state)
                drawn = _sample.draw(db, self.data.ids, size, seed)
                self._add_holds(db, records.add_action(db, "audit"), drawn, "audit", None)

    def _add_holds(
        self, db: Connection, action: int, ids: list[Id], kind: str, labeler: str | None
    ) -> None:
        self.data.register(db, ids)
        records.add_holds(db, action, ids, kind, labeler)


def _check_not_assigned(ids: list[Id], ledger: Ledger) -> None:
    """Leaving out `labeler` by mistake must not make one labeller's answers final."""
    if out := [id_ for id_ in ids if ledger.pending.get(id_) is not None]:
        name = ledger.pending[out[0]]
        raise ValueError(
            f"An answer with no labeler settles a row, but ids {preview(out)} are pending for "
            f"{name!r} or others. Pass labeler={name!r}, or release them. Nothing was changed."
        )


def _nothing_to_undo(id_: Id, labeler: str | None, is_imported: bool) -> str:
    if is_imported:
        finding = "came from an import. Use undo_import, or withdraw the row"
        return f"The last answer for id {id_!r} {finding}. Nothing was changed."
    who = "with no labeler" if labeler is None else f"by {labeler!r}"
    return f"The id {id_!r} has no answer or skip {who} to undo. Nothing was changed."


def _check_metadata(metadata: Any) -> None:
    if not isinstance(metadata, dict | None):
        raise TypeError(f"metadata must be a dict, got {type(metadata).__name__}.")
    try:
        json.dumps(metadata, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise TypeError(f"metadata can hold only what JSON can: {error}.") from None


def _check_trusted(trusted: Any) -> list[str] | None:
    if trusted is None:
        return None
    names = list(trusted) if isinstance(trusted, Iterable) else [None]
    if isinstance(trusted, str) or not all(isinstance(x, str) and x.strip() for x in names):
        raise TypeError(f"trusted must be a list of names, such as ['lead'], got {trusted!r}.")
    return sorted(set(map(str, names)))


def _check_consensus_is_on(trusted: list[str] | None, is_pooled: bool) -> None:
    if trusted and not is_pooled:
        raise ValueError(
            "`trusted` is for a campaign that pools answers, and in this one the last answer "
            "counts, whoever gave it. Pass consensus=True, or leave `trusted` out."
        )


def check_labeler(labeler: Any) -> None:
    if labeler is not None and not (isinstance(labeler, str) and labeler.strip()):
        raise ValueError(f"labeler must be a name, such as 'labeller_1', or None, got {labeler!r}.")


def _pick(model: SyncedLearner, ledger: Ledger, n: int | None, options: QueryOptions) -> list[Id]:
    """Which rows to hand out: new ones, audit rows, or those that need another answer."""
    audit, labeler, again = options
    if audit and not ledger.audit:
        raise ValueError(
            "No rows are set aside for the audit. Open the Campaign with audit_size=100."
        )
    size = model.learner.batch_size if n is None else n
    if again is False:
        return _new_rows(model, ledger, size, audit)
    if again is not True and again not in ("auto", "suspect"):
        raise ValueError(f"again must be True, False, 'auto' or 'suspect', got {again!r}.")
    if ledger.consensus and labeler is None:
        raise ValueError("`again` needs to know who is asked. Pass a name as `labeler`.")
    if again == "suspect":
        if audit:
            raise ValueError(
                "To check only those audit rows that the model doubts would flatter it. Leave out "
                "`audit`."
            )
        ranked = model.suspects(ledger) if size else {}
        return [id_ for id_ in ranked if _is_wanted(id_, ledger, options)][:size]
    if ledger.consensus is None or labeler is None:
        raise ValueError(
            "`again` needs a campaign that pools answers, but in this one a second answer replaces "
            "the first. Open the Campaign with consensus=True, or pass again='suspect'."
        )
    gains, new = ledger.consensus.gains(labeler)
    old = [id_ for id_ in gains if _is_wanted(id_, ledger, options)]
    if again is True:
        return old[:size]
    n_pending = sum(name == labeler and id_ in gains for id_, name in ledger.pending.items())
    n_checks = min((size + 1) // 2, _MIN_SHARED - ledger.consensus.n_shared[labeler] - n_pending)
    first = old[: min(size, max(n_checks, sum(gains[id_] > new for id_ in old)))]
    spare = [id_ for id_ in old[len(first) :] if gains[id_] > 0]  # for when no new row is left
    fresh = _new_rows(model, ledger, size - len(first), audit) if len(first) < size else []
    return [*first, *fresh, *spare][:size]


def _new_rows(model: SyncedLearner, ledger: Ledger, n: int, audit: bool) -> list[Id]:
    return _open_audit_rows(ledger)[:n] if audit else model.query(ledger, n)


def _open_audit_rows(ledger: Ledger) -> list[Id]:
    return [id_ for id_ in ledger.audit if not ledger.is_done(id_) and id_ not in ledger.pending]


def _is_wanted(id_: Id, ledger: Ledger, options: QueryOptions) -> bool:
    if (id_ in ledger.audit) != options.audit:
        return False
    if options.again != "suspect":
        return ledger.is_open(id_, options.labeler)
    if id_ in ledger.pending or id_ in ledger.skipped or id_ in ledger.rechecked:
        return False
    overrules = ledger.consensus is None or options.labeler in ledger.consensus.trusted
    return overrules or ledger.is_open(id_, options.labeler)


def again_hint(ledger: Ledger, options: QueryOptions) -> str | None:
    """For a query that found no new row: how to get those that could use another answer."""
    if options.again == "suspect":
        others = f", or was answered by {options.labeler!r}" if ledger.consensus else ""
        return f"No suspects are left: each label has had a second look, or is out{others}."
    if ledger.consensus is None or options.again:
        return None
    if not (n := sum(_is_wanted(id_, ledger, options) for id_ in ledger.latest)):
        return None
    remedy = "again=True" if options.labeler else "again=True and a `labeler`"
    return f"No new rows are left, but {n:,} could get another answer. Pass {remedy} for those."
