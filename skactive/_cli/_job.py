"""Opening the campaign that a command names, with all that its flags change."""

from argparse import Namespace
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from skactive._cli import _rows
from skactive._cli._columns import columns_in_flags, with_columns
from skactive._cli._encoder import with_encoder
from skactive._cli._held import import_held_labels
from skactive._cli._images import check_headers, unreadable_images
from skactive._cli._messages import command, say
from skactive._cli._models import Encoding, encoding_for, learner_for, texts_in
from skactive._cli._recipe import Recipe, is_there, locate, relative_path
from skactive._cli._task import named_classes, spelled_as, split_names, with_task
from skactive._cli.files import DataFile, ReadOptions, read_data
from skactive._utils import counted
from skactive.campaign import Campaign
from skactive.campaign._cells import fold
from skactive.campaign._values import preview

_AUDIT_ROWS, _AUDIT_SHARE, _LEAST_AUDIT = 300, 0.1, 5
_FILES_REMEMBERED = 50


@dataclass
class Job:
    """A data file and its campaign. `open_job` sets `campaign` and `model_name`."""

    path: Path
    file: DataFile
    recipe: Recipe
    X: Any
    ids: np.ndarray
    campaign: Campaign = None  # type: ignore[assignment]
    model_name: str = ""

    @cached_property
    def encoding(self) -> Encoding:
        return encoding_for(self.recipe, self.X, self.file.path, self.path)

    def open(self, recipe: Recipe, names: list[str], remember: bool = True, **options: Any) -> None:
        """Open the campaign, and have it remember `recipe` if it takes the data."""
        learner, self.model_name = learner_for(recipe, self.encoding, names)
        self.campaign = Campaign(
            self.path,
            learner,
            self.X,
            ids=self.ids,
            display=_rows.display_of(self.recipe, self.file),
            audit_size=recipe.audit,
            metadata=recipe.metadata_for(self.path) if remember else None,
            **options,
        )

    def check_has_model(self) -> None:
        try:
            _ = self.campaign.learner.estimator_
        except NotFittedError:
            reason = self.campaign.status().cold_start
            raise ValueError(
                f"There is no model yet, as {reason}. Label more rows with `skactive label`."
            ) from None

    def remember_written(self, digest: str) -> None:
        written = [*self.recipe.written, digest][-_FILES_REMEMBERED:]
        self.open(replace(self.recipe, written=written), [])


def open_job(flags: Namespace, *, reads_other_file: bool = False) -> Job:
    """With `reads_other_file`, flags such as --encoding are for that file, and not for the data."""
    data, path = locate(flags.data, flags.campaign)
    stored, is_new = Recipe.stored_in(path), not is_there(path)
    if stored is None and flags.command != "label":
        start = command("label", data, *(["--campaign", path] if flags.campaign else []))
        lack = "There is no campaign" if is_new else "`skactive label` has never opened"
        raise FileNotFoundError(
            f"{lack} {path}. Each command takes the data first. If that is {data.name}, start with "
            f"`{start}`, or pass --campaign FILE."
        )
    old = stored or Recipe()
    place = relative_path(data, path)
    read = old.read if Path(place).suffix == Path(old.data).suffix else {}
    read = read if reads_other_file else read | read_options(flags)
    file = read_data(data, ReadOptions(**read), expected=columns_in_flags(flags) or old.columns)
    notes = list(file.notes) if stored is None else []
    recipe = with_task(replace(old, data=place, read=read), flags, file, is_new=stored is None)
    recipe = with_columns(recipe, flags, file, notes)
    X, ids = _rows.inputs_of(recipe, file), _rows.ids_of(recipe, file)
    _rows.check_order(old, file)
    recipe = replace(recipe, order=_rows.order_of(recipe, file))
    recipe = with_encoder(recipe, flags.encoder, texts_in(recipe, X), notes)
    if recipe.mode == "images" and flags.skip_unreadable:
        recipe = replace(recipe, unreadable=unreadable_images(file))
        notes.append(f"Images that cannot be read: {preview(recipe.unreadable) or 'none'}.")
    elif recipe.mode == "images" and flags.command == "label":
        check_headers(file, recipe.unreadable)
    is_adopted = stored is None and not is_new  # from Python, and its audit is left as it is
    audit = (flags.audit or 0) if is_adopted else flags.audit
    job = Job(path, file, _with_audit(recipe, audit, ids, notes), X, ids)
    try:
        _bring_up_to_date(job, stored, flags, notes)
    except BaseException:
        if is_new and path.is_file():
            path.unlink()
        raise
    for note in notes:
        say(note)
    return job


def read_options(flags: Namespace) -> dict[str, Any]:
    given = {each.name: getattr(flags, each.name) for each in fields(ReadOptions)}
    return {name: value for name, value in given.items() if value is not None}


def _bring_up_to_date(job: Job, stored: Recipe | None, flags: Namespace, notes: list[str]) -> None:
    """Classes and held labels are remembered last, so that a refused flag does not stick."""
    recipe, old, names = job.recipe, stored or Recipe(), named_classes(flags)
    has_new_features = stored is not None and old.features != recipe.features
    if has_new_features and not flags.accept_changes:  # check the rows as the campaign knows them
        X = _rows.inputs_of(old, job.file)
        plain = replace(old, encoder="tfidf")
        learner, _ = learner_for(plain, encoding_for(plain, X, job.file.path, job.path), [])
        Campaign(job.path, learner, X, ids=job.ids)
    job.open(
        replace(recipe, labels=old.labels),
        [],
        remember=stored is not None or not is_there(job.path),
        accept_changes=bool(flags.accept_changes or has_new_features),
        consensus=flags.consensus,
        tags=names if stored is None and recipe.task == "tags" else None,
        trusted=None if flags.trusted is None else split_names(flags.trusted),
    )
    campaign = job.campaign
    if campaign.task.kind != recipe.task.replace("find", "class"):
        raise ValueError(
            f"The labels in {job.path} are of another kind ({campaign.task.kind}). Pass the flag "
            "for those, or start another campaign with --campaign FILE."
        )
    removed = split_names(flags.remove_classes or "")
    if removed:
        campaign.remove_classes(removed)
    if added := [*names, *filter(None, [recipe.find])]:
        campaign.add_classes(added)
    known = _class_names(campaign)
    named = [name for name in old.classes if fold(name) not in map(fold, removed)]
    named += [spelled_as(known, name) for name in names]
    job.recipe = recipe = replace(recipe, classes=list(dict.fromkeys(named)))
    if recipe.labels in job.file.cells:  # once the campaign has them, the column may be removed
        notes += import_held_labels(campaign, recipe, job.file, job.ids, bool(flags.new_classes))
    if recipe.task == "find" and len(campaign.task.classes) < 2:
        campaign.add_classes([_opposite_of(str(recipe.find))])
    if flags.release:
        campaign.release(freed := [*campaign.pending.tolist(), *campaign.skipped.tolist()])
        notes.append(f"Released {counted(len(freed), 'row')}.")
    if unreadable := recipe.unreadable and sorted({*recipe.unreadable} & {*job.ids}):
        campaign.withdraw(unreadable)
        campaign.skip(unreadable)
    job.open(recipe, _class_names(campaign))


def _class_names(campaign: Campaign) -> list[str]:
    """No names if the classes are numbers, as after importing a sheet that had only those."""
    return [name for name in campaign.task.classes if isinstance(name, str)]


def _opposite_of(name: str) -> str:
    pairs = {"include": "exclude", "relevant": "irrelevant", "yes": "no", "1": "0"}
    return pairs.get(name.lower(), f"not {name}")


def _with_audit(recipe: Recipe, asked: int | None, ids: np.ndarray, notes: list[str]) -> Recipe:
    """An audit stands for the pool that it was drawn from, so another pool needs more rows."""
    n_rows = len(ids)
    pool = f"{n_rows}:{np.bitwise_xor.reduce(pd.util.hash_array(ids, categorize=False)):x}"
    usual = min(_AUDIT_ROWS, int(_AUDIT_SHARE * n_rows))
    if asked is not None and asked >= n_rows:
        raise ValueError(f"--audit {asked} leaves none of the {n_rows:,} rows to learn from.")
    if not recipe.pool:
        default = 0 if recipe.task == "find" or usual < _LEAST_AUDIT else usual
        return replace(recipe, audit=default if asked is None else asked, pool=pool)
    size = max(recipe.audit, asked or 0)
    if pool != recipe.pool and 0 < size == recipe.audit:
        size = min(size + max(min(size, usual), 2), n_rows - 1)
        notes.append(
            f"Rows were added or removed, so {size - recipe.audit:,} more are drawn for the audit. "
            "Shares and error limits wait for their answers."
        )
    return replace(recipe, audit=size, pool=pool)
