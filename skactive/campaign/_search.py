"""Finding rows to label: by their words, by the class that the model expects, or by likeness."""

import re
from collections.abc import Iterator
from pathlib import PurePath
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.metrics import pairwise_distances

from skactive._checks import check_count, check_option
from skactive._data import CandidateSet
from skactive._typing import FloatArray, IntArray
from skactive.campaign._cells import fold, whole_number
from skactive.campaign._data import Data, display_columns
from skactive.campaign._model import SyncedLearner
from skactive.campaign._project import Project
from skactive.campaign._showing import ClassScores, has_class_scores
from skactive.campaign._store.records import Ledger
from skactive.campaign._values import Id

_MOST_SCORED = 50_000
_MOST_WORDS = 32
_CHUNK = 5_000


def search(project: Project, text: str | None, n: int, label: Any, like: Any) -> list[Id]:
    check_count(n, "n", minimum=0)
    if sum(each is not None for each in (text, label, like)) > 1:
        raise ValueError("A search takes one of `text`, `label` and `like`. Leave out the others.")
    ledger, model, ids = project.ledger(), project.model, project.data.ids
    taken = ids.find({*ledger.latest, *ledger.pending, *ledger.skipped, *ledger.audit})
    free, seed = CandidateSet(len(ids)).without(taken[taken >= 0]), len(ledger.latest)
    if text is not None:
        rows, scores = _matches(project.data, free.positions(), text)
    elif label is None and like is None:
        rows = free.sample(n, seed)
        scores = np.random.default_rng(seed).random(len(rows))
    else:
        rejected = ids.positions(model.rejected(ledger, sorted(ledger.withdrawn)))
        rows = free.without(rejected).sample(_MOST_SCORED, seed)
        if label is not None:
            rows, scores = _likelihoods(model, ledger, rows, label)
        else:
            rows, scores = _nearness(model, ledger, rows, ids.checked([like])[0])
    return ids.values[rows[np.argsort(-scores, kind="stable")[:n]]].tolist()


def _matches(data: Data, rows: IntArray, text: str) -> tuple[IntArray, FloatArray]:
    """The rows that show any of the words, scored by how rare those are in the pool."""
    if not isinstance(text, str):
        raise TypeError(f"text must be a string, got {type(text).__name__}.")
    words = fold(text).split()
    if not 0 < len(words) <= _MOST_WORDS:
        raise ValueError(f"A search takes 1 to {_MOST_WORDS} words, got {len(words)}.")
    terms = list(dict.fromkeys([*words, " ".join(words)]))  # the whole phrase counts as one more
    starts = [re.compile(rf"(?<!\w){re.escape(term)}") for term in terms]
    found, hits, lengths = [], [], []
    for position, shown in zip(rows.tolist(), _texts(data, rows), strict=True):
        if any(map(shown.__contains__, words)):
            found.append(position)
            lengths.append(len(shown))
            # A match within a word counts for less. Some scripts have no other kind.
            pairs = zip(terms, starts, strict=True)
            hits.append([term in shown and (1 if at.search(shown) else 0.3) for term, at in pairs])
    weights = np.array(hits, dtype=float).reshape(len(found), len(terms))
    rarity = np.log1p(len(rows) / np.maximum(1, np.count_nonzero(weights, axis=0)))
    scores = weights @ rarity - 1e-3 * np.log(lengths)  # of equals, the shortest first
    scored = dict(zip(found, scores.tolist(), strict=True))
    id_ = text.strip() if data.ids.are_text else whole_number(text)
    if id_ is not None and (position := int(data.ids.find([id_])[0])) in rows:
        scored[position] = np.inf
    return np.fromiter(scored, np.intp), np.fromiter(scored.values(), float)


def _texts(data: Data, rows: IntArray) -> Iterator[str]:
    """All that each row shows, as one folded text."""
    for chunk in _chunks(rows):
        columns = display_columns(data.display, chunk).values() or [[None] * len(chunk)]
        for cells in zip(*columns, strict=True):
            yield fold(" ".join(filter(None, map(_text_of, cells))))


def _text_of(cell: Any) -> str | None:
    return cell if isinstance(cell, str) else cell.name if isinstance(cell, PurePath) else None


def _likelihoods(
    model: SyncedLearner, ledger: Ledger, rows: IntArray, label: Any
) -> tuple[IntArray, FloatArray]:
    if not has_class_scores(model, ledger):
        raise ValueError("`label` needs labels that are one class, or tags. Search with `like`.")
    check_option(label, "class", model.classes(ledger))
    model.check_warm(ledger)
    scores = ClassScores(model, ledger)
    if label not in scores.classes or not len(rows):
        return rows[:0], np.empty(0)
    column = scores.classes.index(label)
    return rows, np.concatenate([scores.at(chunk)[:, column] for chunk in _chunks(rows)])


def _nearness(
    model: SyncedLearner, ledger: Ledger, rows: IntArray, like: Id
) -> tuple[IntArray, FloatArray]:
    if like in ledger.audit:
        raise ValueError(
            f"The row {like!r} is in the audit, and teaching the model its neighbours would "
            "flatter the score. Choose another row."
        )
    data, target = model.data, model.data.ids.positions([like])
    if not len(rows := np.setdiff1d(rows, target)):
        return rows, np.empty(0)
    unseen = data.ids.positions({*ledger.audit, *ledger.dropped})
    context = model.current(ledger).make_context(data.X, exclude=unseen)
    if not context.has_features:
        raise ValueError("The model has no numeric features, so it cannot tell what is alike.")
    wanted = context.features(target)
    # By distance, a text with no known word would be nearer than most that share some.
    metric = "cosine" if sparse.issparse(wanted) else "euclidean"
    parts = (pairwise_distances(context.features(part), wanted, metric) for part in _chunks(rows))
    return rows, -np.concatenate(list(parts)).ravel()


def _chunks(rows: IntArray) -> Iterator[IntArray]:
    return (rows[start : start + _CHUNK] for start in range(0, len(rows), _CHUNK))
