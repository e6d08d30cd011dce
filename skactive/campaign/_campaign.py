"""Campaign: the public methods of a labelling project, and their documentation."""

import os
import warnings
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from skactive._checks import check_count
from skactive._learner import ActiveLearner
from skactive._page import serve
from skactive._stats import Estimate
from skactive._typing import BoolArray, Rows
from skactive.campaign import _exporting, _importing, _search
from skactive.campaign._answers import Answers
from skactive.campaign._classes import Task, add_classes, remove_classes, task_of
from skactive.campaign._data import Data
from skactive.campaign._importing import ImportReport
from skactive.campaign._matching import LabelOptions
from skactive.campaign._project import Project, QueryOptions, again_hint, check_labeler
from skactive.campaign._prompt import Prompt
from skactive.campaign._report import write_report
from skactive.campaign._showing import Row, Suggestion, rows_of, suggestions
from skactive.campaign._status import Status, status
from skactive.campaign._store import records
from skactive.campaign._store.file import read_metadata
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import as_public
from skactive.evaluation import Forecast
from skactive.evaluation._accept import check_limits, why_too_small
from skactive.stopping import TargetRecall

PathLike: TypeAlias = str | os.PathLike[str]


class Campaign:
    """A labelling project, kept in one SQLite file that several processes can share.

    Each change is one transaction, and is on disk when the call returns. The file holds labels
    and the state of each row, but neither the rows nor the model: pass them each time you open it.

    Parameters
    ----------
    path : str or path
        The file to open, or to create.
    learner : ActiveLearner
        It is cloned, and the clone is taught the campaign's labels when a model is needed. Its
        model and strategy may differ each time the campaign is opened.
    X : rows
        The pool. Other data than the campaign was made for is refused.
    ids : sequence of int or of str, optional
        A unique, lasting id for each row, by default its position. With ids, the pool may grow
        and be reordered.
    display : rows, optional
        What labellers see of each row, if not X: the texts behind embeddings, say. It is in the
        order of X, and is refused if it comes back in another.
    audit_size : int, default=0
        Keep at least this many rows, drawn at random from the whole pool, for measuring the
        model. It never learns from them, even from those that were already labelled.
    accept_changes : bool, default=False
        Accept rows whose values have changed, such as new features for the same items. From then
        on the campaign expects this X.
    consensus : bool, optional
        Pool the last answers of all who labelled a row, where by default the last replaces the
        rest. An answer with no `labeler` then settles its row. See :doc:`/guide/labelers`.
    tags : list of str, optional
        Each label is a list of any of these, and the model gets a column of 0 and 1 for each.
    trusted : list of str, optional
        With `consensus`, the labellers whose answers settle a row, under their own name. The file
        keeps `consensus`, `tags` and `trusted` until other values are passed.
    metadata : dict, optional
        Anything that JSON can hold, such as where the data came from. The file keeps it for
        :meth:`read_metadata`, until another is passed.

    Examples
    --------
    >>> import tempfile
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.linear_model import LogisticRegression
    >>> from skactive import ActiveLearner, Campaign
    >>> X, y = load_iris(return_X_y=True)
    >>> learner = ActiveLearner(LogisticRegression(max_iter=500), random_state=0)
    >>> folder = tempfile.TemporaryDirectory()
    >>> with Campaign(f"{folder.name}/iris.db", learner, X) as campaign:
    ...     ids = campaign.query(20)
    ...     campaign.teach(ids[:15], y[ids[:15]])
    >>> campaign = Campaign(f"{folder.name}/iris.db", learner, X)  # another day
    >>> len(campaign.labels), len(campaign.pending)
    (15, 5)
    >>> campaign.learner.score(X, y) > 0.8
    True
    >>> folder.cleanup()
    """

    def __init__(
        self,
        path: PathLike,
        learner: ActiveLearner,
        X: Rows,
        *,
        ids: Any = None,
        display: Rows = None,
        audit_size: int = 0,
        accept_changes: bool = False,
        consensus: bool | None = None,
        tags: Collection[str] | None = None,
        trusted: Collection[str] | None = None,
        metadata: dict[str, Any] | None = None,
    ) -> None:
        data = Data(X, ids, display)
        self._project = Project(
            _path(path),
            learner,
            data,
            audit_size=audit_size,
            accept_changes=accept_changes,
            consensus=consensus,
            tags=tags,
            trusted=trusted,
            metadata=metadata,
        )
        self._ids = data.ids

    @staticmethod
    def read_metadata(path: PathLike) -> dict[str, Any]:
        """The `metadata` in a campaign's file, or an empty dict. It needs no data."""
        return read_metadata(_path(path))

    @property
    def path(self) -> Path:
        """The campaign's file."""
        return self._project.file.path

    @property
    def task(self) -> Task:
        """What a label is, as a named tuple.

        `kind` is `"class"`, `"tags"`, `"number"` or `"outputs"`. `classes` lists the known classes
        or tags, and `is_fixed` says whether the learner allows no others.
        """
        return task_of(self._project.model, self._project.ledger())

    @property
    def labels(self) -> dict[Any, Any]:
        """A new dict of each labelled row's id and current label, audit rows included."""
        return {id_: as_public(label) for id_, label in self._final_ledger().labels.items()}

    @property
    def learner(self) -> ActiveLearner:
        """A learner that has been taught the current labels, except those of audit rows."""
        return self._project.model.current(self._final_ledger())

    @property
    def pending(self) -> np.ndarray:
        """The ids that were handed out and have not come back, oldest first."""
        return self._ids.array(self._project.ledger().pending)

    @property
    def skipped(self) -> np.ndarray:
        """The ids that were skipped."""
        return self._ids.array(self._project.ledger().skipped)

    def query(
        self,
        n: int | None = None,
        *,
        audit: bool = False,
        labeler: str | None = None,
        again: bool | str = False,
    ) -> np.ndarray:
        """Choose rows to label. They are pending until they are taught, skipped or released.

        Parameters
        ----------
        n : int, optional
            How many, by default the learner's `batch_size`. Fewer come back if fewer are left.
        audit : bool, default=False
            Hand out rows of the audit sample, in place of the strategy's picks.
        labeler : str, optional
            Who gets them.
        again : bool, "auto" or "suspect", default=False
            With `consensus`, True hands out rows that only others have answered, first those that
            this labeller is likeliest to correct. `"auto"` hands out such rows where they are
            worth more than new ones, and fills the batch with new ones. `"suspect"`, in any
            campaign, hands out the labels that :meth:`find_label_errors` doubts most, except those
            that have had a second answer. They keep their label meanwhile.

        Returns
        -------
        ids : array
            Best first.
        """
        options = QueryOptions(audit, labeler, again)
        return self._handed_out(self._project.query(n, options), n, options)

    def peek(self, n: int | None = None, *, audit: bool = False, besides: Any = ()) -> np.ndarray:
        """The rows that :meth:`query` would choose, without handing them out.

        It suits a tool that picks ahead, and drops its picks when the model has learned more.
        `besides` are the ids that such a tool is showing, which count as pending. With `audit`,
        no model is needed, and a campaign with no audit gives no rows.
        """
        return self._ids.array(self._project.peek(n, audit, besides))

    def search(
        self, text: str | None = None, n: int = 20, *, label: Any = None, like: Any = None
    ) -> np.ndarray:
        """Find rows that are free to label, the best match first. They are not handed out.

        Audit rows are never found. Give one of `text`, `label` and `like`, or none of them for
        random rows. The last two look among at most 50,000 random rows.

        Parameters
        ----------
        text : str, optional
            An id, or words of which a row must show at least one. Rare words count for more, and
            letter case does not matter. It needs no model.
        n : int, default=20
            The most ids to return.
        label : class or tag, optional
            Find the rows that the model most expects to have it.
        like : id, optional
            Find the rows nearest to this one, in the model's features.
        """
        return self._ids.array(_search.search(self._project, text, n, label, like))

    def show(self, ids: Any, *, columns: Any = None) -> list[Row]:
        """What a labeller should see of each row. It needs no model.

        `columns` is as for :meth:`export_batch`.

        Returns
        -------
        rows : list of named tuples
            Their fields are `id`, `label` (or None), `state` (`"open"`, `"pending"`, `"skipped"` or
            `"labeled"`), `is_audit`, and two dicts by column: `cells` has texts, numbers and None,
            and `images` has the `Path` of each image file, and any PIL images and pixel arrays.
        """
        return rows_of(self._project, self._ids.checked(ids), columns)

    def suggest(self, ids: Any, n: int = 5) -> list[Suggestion | None]:
        """The model's label for each row, and its `n` likeliest classes or tags.

        Returns
        -------
        suggestions : list of named tuples
            Their fields are `label` and `likeliest`, a dict from each class to its probability,
            or to None if the model only ranks them. An audit row gets None, as a suggestion would
            bias it. So do a row that the model rejects, and every row during a cold start.
        """
        check_count(n, "n")
        return suggestions(self._project.model, self._project.ledger(), self._ids.checked(ids), n)

    def add_classes(self, names: Iterable[Any]) -> list[Any]:
        """Make classes or tags known before any row has them, and return each as it is stored.

        Sheets, the prompt and the page then offer them. A name that is known already, in any
        letter case, is left as it is. Rows that were labelled earlier do not have a new tag.
        """
        return add_classes(self._project, names)

    def remove_classes(self, names: Iterable[Any]) -> None:
        """Forget classes that were added by mistake. No row may have them, and tags stay.

        A class that the learner's model describes stays known until it is removed there too.
        """
        remove_classes(self._project, names)

    def teach(
        self, ids: Any, labels: Any, *, labeler: str | None = None, picked: bool = False
    ) -> None:
        """Store labels, all or none. No model is fitted, so none can fail.

        Parameters
        ----------
        ids : sequence
            Any rows, handed out or not. Teaching a row again corrects it.
        labels : sequence
            Strings or numbers, or for each row a list: of its `tags`, or of one value an output.
            They go with `ids` by position.
        labeler : str, optional
            Who gave them. With `consensus`, they replace only this labeller's earlier answers.
        picked : bool, default=False
            The rows came from :meth:`peek`, and were read in its order. They then count as handed
            out, which an audit and a screening's recall rely on.
        """
        self._project.teach(ids, labels, labeler, picked=picked)

    def undo(self, ids: Any, *, labeler: str | None = None) -> None:
        """Take back this labeller's last :meth:`teach` or :meth:`skip` of each row, all or none.

        The rows get back their earlier label or state, and the history keeps the answers.
        """
        self._project.undo(ids, labeler)

    def withdraw(self, ids: Any) -> None:
        """Take back all the answers for these rows, which are then unlabelled again.

        The history keeps the answers, as undone, and importing their sheet again does not bring
        them back. The rows can be handed out again, unless the model rejects them or they are
        skipped. Rows with no label stay as they are.
        """
        self._project.withdraw(ids)

    def skip(self, ids: Any, *, labeler: str | None = None) -> None:
        """Never hand out these rows again, unless they are released.

        They must be unlabelled, or out for another look. With `consensus` they may have answers.
        Any answers are kept.
        """
        self._project.skip(ids, labeler)

    def release(self, ids: Any) -> None:
        """Let pending or skipped rows be handed out again. Other rows stay as they are."""
        self._project.release(ids)

    def history(self, ids: Any = None) -> list[Any]:
        """Every label that was ever given, or those for `ids`, oldest first.

        Returns
        -------
        answers : list of named tuples
            Their fields are `id`, `label`, `labeler`, `time` (in UTC), `source` (the name of an
            imported file, `"prompt"` or None) and `undone` (also true if it was withdrawn).
        """
        with self._project.file.transaction() as db:
            answers = records.history(db, None if ids is None else self._ids.checked(ids))
        return [answer._replace(label=as_public(answer.label)) for answer in answers]

    def export_batch(
        self,
        path: PathLike,
        n: int | None = None,
        *,
        columns: Any = None,
        suggest: bool = False,
        audit: bool = False,
        labeler: str | None = None,
        again: bool | str = False,
    ) -> np.ndarray:
        """Query, and write the rows to a sheet with an empty `label` column to fill in.

        Parameters
        ----------
        path : str or path
            Ends in `.csv`, or in `.xlsx` for a workbook with a drop-down of the known classes,
            which needs the `sheets` extra. `.json` and `.jsonl` write tasks for
            :doc:`Label Studio and doccano </guide/label_tools>`. A file that holds anything which
            did not come from the campaign, and has not been imported, is not overwritten.
        n, audit, labeler, again
            As for :meth:`query`.
        columns : list, optional
            The columns of X, or of `display`, to show: names, or positions for an array. By
            default all, but none of an array that has more than 50.
        suggest : bool, default=False
            Add the model's `suggestion`, which is empty during a cold start.

        Returns
        -------
        ids : array
            The rows in the sheet, which are now pending.
        """
        options = QueryOptions(audit, labeler, again)
        ids = _exporting.export_batch(self._project, _path(path), n, options, columns, suggest)
        return self._handed_out(ids, n, options)

    def import_labels(
        self,
        path: PathLike,
        *,
        labeler: str | None = None,
        new_classes: bool | Collection[Any] | None = None,
        encoding: str | None = None,
        decimal: str | None = None,
        verbatim: bool = False,
    ) -> ImportReport:
        """Store the labels in a sheet or another tool's export, all or none. It is safe to repeat.

        Parameters
        ----------
        path : str or path
            A CSV or xlsx file of at most 20 MB with the columns `id` and `label`, or an export of
            :doc:`Label Studio or doccano </guide/label_tools>`. A row whose label is empty stays as
            it was. Any columns of the data must still show the row of their id.
        labeler : str, optional
            Who gave the labels, by default the labeller for whom each row is pending. With
            `consensus`, it can be left out only if the rows or the file's name point to one.
        new_classes : bool or list, optional
            True accepts new classes, except those that look like a typo of another. A
            list accepts just those that it names. The default is True during a cold start, or
            while a model with a head start knows fewer than two classes, and False afterwards.
        encoding : str, optional
            The encoding of a CSV file, if it is not detected.
        decimal : {".", ","}, optional
            The decimal mark of a regressor's labels, where the file leaves it ambiguous.
        verbatim : bool, default=False
            Take the label `1.1` for the class "1.1" even though "1.10" is a class too, and a
            spreadsheet may have dropped the zero.

        Returns
        -------
        report : object
            It prints as a summary. It has the lists of ids `added`, `corrected`, `unchanged`,
            `skipped` and `outdated` (rows that were corrected or withdrawn since this sheet, under
            any name, gave them that label, and stay so), and `n_blank` and `new_classes`.

        Raises
        ------
        ValueError
            Naming the row of each unknown id, conflicting duplicate, unacceptable label, and
            text that is not its id's.
        """
        options = LabelOptions(new_classes, decimal, verbatim)
        return _importing.import_labels(self._project, _path(path), labeler, encoding, options)

    def undo_import(self) -> np.ndarray:
        """Take back the last import that changed anything, and return the ids that it labelled.

        Rows get back their earlier label or state. Labels given since then are kept. Calling it
        again takes back the import before.
        """
        return self._ids.array(_importing.undo_import(self._project))

    def prompt(
        self,
        n: int | None = None,
        *,
        columns: Any = None,
        suggest: bool = False,
        audit: bool = False,
        labeler: str | None = None,
        again: bool | str = False,
    ) -> None:
        """Label rows yourself, in a terminal or a notebook.

        Type a class's key, its name or part of that, or `s` to skip, `u` to undo or `q` to quit,
        then Enter. Tab completes a name. The likeliest classes come first, and keep their keys.
        Each answer is stored at once, and rows that you did not reach are released.

        Parameters
        ----------
        n : int, optional
            Stop after this many labels.
        columns, suggest, audit, labeler, again
            As for :meth:`export_batch`.
        """
        check_count(n, "n", minimum=0, optional=True)
        options = QueryOptions(audit, labeler, again)
        _exporting.check_suggest(suggest, options)
        Prompt(self._project, options, columns, suggest).run(n)

    def serve(
        self,
        *,
        port: int = 0,
        open_browser: bool = True,
        labeler: str | None = None,
        columns: Any = None,
    ) -> None:
        """Label in a browser. It prints the page's address, and returns when it is interrupted.

        It needs the extra `label`. A copy of the campaign trains and picks in another process, so
        the learner and the pool must be picklable. See :doc:`/guide/page`.

        Parameters
        ----------
        port : int, default=0
            On 127.0.0.1. By default a free one, and the same each time if it can be had.
        open_browser : bool, default=True
        labeler, columns
            As for :meth:`export_batch`.
        """
        check_labeler(labeler)
        self.show(self.search(n=1), columns=columns)  # an unknown column fails here
        serve(self, port, open_browser, labeler, columns)

    def status(
        self,
        *,
        budget: int | None = None,
        target: float | None = None,
        recall: TargetRecall | None = None,
    ) -> Status:
        """The counts, the class balance, the audited quality, and whether to stop.

        Parameters
        ----------
        budget : int, optional
            Advise stopping at this many labels, audit rows included.
        target : float, optional
            Advise stopping when the audit's whole interval is at least this accuracy, or at most
            this RMSE.
        recall : TargetRecall, optional
            For a screening: advise stopping by this rule, and not when predictions are stable. By
            default it is the learner's `stopping`, if that is or holds one.

        Returns
        -------
        status : object
            It prints as a table. `n_labeled`, `n_pending`, `n_skipped`, `n_audit` and
            `n_unlabeled` add up to `n_rows`, and `n_audited` of the audit rows have a label.
            `class_counts` is a dict. `quality` has `metric`, `value`, `low`, `high` and `n`, or
            is None. `cold_start` and `stop_reason` are each a reason, or None. With `consensus`,
            `n_again` labelled rows are pending another answer, and `labelers` maps each name to
            `n_answers`, `n_shared`, `trusted`, and either `accuracy` and `confusion`, or `rmse`.
            `undecided` lists the ids on which two labellers who cannot be told apart disagree, and
            `caveat` then says so. In a screening, `recall` has `n_found`, `n_unread` and `low`, the
            recall that can be claimed now. `audit_caveat` says so if the pool has changed since the
            audit was drawn, and `target` then does not fire.
        """
        return status(Answers(self._project), budget, target, recall)

    def estimate_shares(self, *, confidence: float = 0.95) -> dict[Any, Estimate]:
        """Each class's or tag's share of the whole pool, from the model and the audit.

        See :func:`~skactive.evaluation.estimate_shares`. If audit rows were skipped, the key None
        has the share of rows that cannot be labelled.
        """
        return self._answers().shares(confidence)

    def estimate_mean(self, *, confidence: float = 0.95) -> Estimate:
        """The label's mean over the whole pool, from the model and the audit.

        See :func:`~skactive.evaluation.estimate_mean`. If audit rows were skipped, it is the mean
        of the rows that can be labelled, from the audit alone.
        """
        return self._answers().mean(confidence)

    def accept_predictions(
        self, *, max_error: float = 0.05, confidence: float = 0.95
    ) -> np.ndarray:
        """The ids of the unlabelled rows whose predictions can go out unchecked.

        With that `confidence`, at most `max_error` of them are wrong. Nothing is stored. See
        :func:`~skactive.evaluation.accept_predictions`. A skipped audit row counts as an error.
        """
        check_limits(max_error, confidence)
        return self._ids.values[_accepted(self._answers(), max_error, confidence)]

    def find_label_errors(self) -> np.ndarray:
        """The ids of all labelled rows outside the audit, the most suspect first.

        See :func:`~skactive.evaluation.find_label_errors`. To have them checked, pass
        `again="suspect"` to :meth:`query`, :meth:`export_batch` or :meth:`prompt`.
        """
        return self._ids.array(self._project.model.suspects(self._final_ledger()))

    def forecast_score(
        self, n_labels: int | None = None, *, scoring: Any = None, confidence: float = 0.8
    ) -> Forecast:
        """The score to expect with `n_labels` labels outside the audit.

        See :func:`~skactive.evaluation.forecast_score`. The default is twice as many, if the pool
        has them, and the accuracy or the negated RMSE.
        """
        answers = Answers(self._project)
        if caveat := answers.ledger.caveat:
            warnings.warn(caveat, stacklevel=2)
        return answers.forecast(n_labels, scoring, confidence)

    def export_report(
        self,
        path: PathLike,
        *,
        columns: Any = None,
        max_error: float = 0.05,
        recall: TargetRecall | None = None,
    ) -> None:
        """Write all the campaign's answers, and what to do next, to one HTML file.

        It has no script and loads nothing, so it can be mailed. Where an answer cannot be given
        yet, it says what is lacking.

        Parameters
        ----------
        path : str or path
            Ends in `.html`. An earlier report is replaced, and any other file is not.
        columns : list, optional
            What to show of the rows with suspect labels, as for :meth:`export_batch`. **Pass `[]`
            to keep the data out of the report.**
        max_error : float, default=0.05
            As for :meth:`accept_predictions`.
        recall : TargetRecall, optional
            As for :meth:`status`.
        """
        write_report(self._project, _path(path), columns, max_error, recall)

    def export_labels(self, path: PathLike, *, columns: Any = ()) -> None:
        """Write each labelled row's `id`, `columns`, `label`, `labeler`, `time` and `audit`.

        With `consensus`, also its `n_answers`, and for a classifier the label's `confidence`.
        `path` ends in `.csv`, `.xlsx`, `.json` or `.jsonl`, and `columns` is as for
        :meth:`export_batch`.
        """
        self._final_ledger()
        _exporting.export_labels(self._project, _path(path), columns)

    def export_predictions(
        self,
        path: PathLike,
        *,
        columns: Any = (),
        max_error: float | None = None,
        confidence: float = 0.95,
    ) -> None:
        """Write the `id`, `columns` and `prediction` of each row that has no label.

        A model with probabilities adds its `confidence`. Skipped and withdrawn rows that the model
        rejects come last, with no prediction. `path` and `columns` are as for
        :meth:`export_labels`.

        With `max_error`, every row of the pool is written, with two more columns. `status` is
        `answered`, `accepted` (by :meth:`accept_predictions`, with that `confidence`) or `open`.
        `result` is the answer or the accepted prediction, and is empty for an open row.
        """
        if max_error is None:
            ledger, accept = self._final_ledger(), None
        else:
            check_limits(max_error, confidence)
            answers = self._answers()
            ledger, accept = answers.ledger, partial(_accepted, answers, max_error, confidence)
        _exporting.export_predictions(self._project, _path(path), columns, ledger, accept)

    def close(self) -> None:
        """Refuse further use. Everything is on disk already, so forgetting this loses nothing."""
        self._project.file.is_closed = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Campaign({str(self._project.file.path)!r}, {len(self._ids):,} rows)"

    def _final_ledger(self) -> Ledger:
        """The ledger, for labels that leave the campaign, with a warning if some are undecided."""
        ledger = self._project.ledger()
        if ledger.caveat:
            warnings.warn(ledger.caveat, stacklevel=3)
        return ledger

    def _answers(self) -> Answers:
        """For an answer that rests on the audit, with a warning if it leaves labels unused."""
        answers = Answers(self._project)
        for caveat in filter(None, (answers.sample.caveat, answers.ledger.caveat)):
            warnings.warn(caveat, stacklevel=3)
        return answers

    def _handed_out(self, ids: list[Any], n: int | None, options: QueryOptions) -> np.ndarray:
        if not ids and n != 0 and (hint := again_hint(self._project.ledger(), options)):
            warnings.warn(hint, stacklevel=3)
        return self._ids.array(ids)


def _accepted(answers: Answers, max_error: float, confidence: float) -> BoolArray:
    accepted, n = answers.accepted(max_error, confidence), len(answers.sample.ids)
    if not accepted.any() and (advice := why_too_small(n, max_error, confidence)):
        warnings.warn(advice, stacklevel=3)
    return accepted


def _path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be the name of a file, got {type(path).__name__}.")
    return Path(path).expanduser()
