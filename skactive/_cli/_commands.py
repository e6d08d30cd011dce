"""The sub-commands. Each opens the campaign, calls it, and says what happened."""

import signal
from argparse import Namespace
from collections import defaultdict
from collections.abc import Callable
from functools import partial

from skactive._cli._encoder import BUILT_IN, cache_path
from skactive._cli._job import Job, open_job, read_options
from skactive._cli._messages import command, in_flags, say
from skactive._cli._outputs import SHEETS, check_is_not_data, write_model, write_predictions
from skactive._cli._recipe import Recipe
from skactive._cli._rows import columns_to_show
from skactive._cli.files import ReadOptions, read_data
from skactive._utils import counted
from skactive.campaign._sample import NoAnswerError
from skactive.campaign._status import Status
from skactive.campaign._values import preview

_TYPE_NAMES = {"number": "numbers", "category": "categories", "date": "dates", "text": "text"}
_BATCH_FLAGS = ("labeler", "suggest", "audit_rows", "again", "suspects")
_LISTED = 20


def label(flags: Namespace) -> None:
    job = open_job(flags)
    say(f"Data: {len(job.ids):,} {_describe(job.recipe)}")
    if classes := job.campaign.task.classes:
        say(f"{'Tags' if job.recipe.task == 'tags' else 'Classes'}: {preview(classes, _LISTED)}.")
    say(f"Model: {job.model_name}.")
    if job.recipe.encoder not in BUILT_IN:
        say(
            f"Encoding takes a while at first. The vectors are kept in {cache_path(job.path).name}."
        )
    audit = f", with {job.recipe.audit:,} random rows to measure the model" * bool(job.recipe.audit)
    say(f"Campaign: {job.path}{audit}.")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # stop as Ctrl-C does
    try:
        job.campaign.serve(
            port=flags.port or 0,
            open_browser=not flags.no_browser,
            labeler=flags.labeler,
            columns=columns_to_show(job.recipe, job.file),
        )
    finally:
        signal.signal(signal.SIGTERM, before)
    say(f"Every answer is saved. To go on, run: {_command(flags, 'label')}")
    say(f"For the results, run: {_command(flags, 'status')}")


def status(flags: Namespace) -> None:
    job = open_job(flags)
    found = job.campaign.status(budget=flags.budget, target=flags.target)
    say(in_flags(str(found)))
    say(f"  {'model':<11} {job.model_name}")
    if found.quality is not None:
        for number, line in enumerate(_estimates(job)):
            title = "mean" if job.recipe.task == "number" else "shares"
            say(f"  {'' if number else title:<11} {line}")
    say(_next_step(found, flags))


def export(flags: Namespace) -> None:
    path, suffix = flags.file, flags.file.suffix.lower()
    kind = {".html": "report", ".pkl": "model"}.get(suffix, "labels")
    _check_export_flags(flags, kind)
    job = open_job(flags)
    check_is_not_data(job, path)
    campaign, shown = job.campaign, columns_to_show(job.recipe, job.file)
    # An image's id is its file's name, which says all.
    every: list[str] | None = [] if job.recipe.mode == "images" else None
    if kind == "model":
        write_model(job, path, overwrite=bool(flags.overwrite))
        say(f"Wrote the model to {path}.")
    elif kind == "report":
        limit = {} if flags.max_error is None else {"max_error": flags.max_error}
        campaign.export_report(path, columns=shown, **limit)
        say(f"Wrote the report to {path}.")
    elif flags.batch is not None:
        ids = campaign.export_batch(
            path,
            flags.batch,
            columns=shown,
            suggest=bool(flags.suggest),
            audit=bool(flags.audit_rows),
            labeler=flags.labeler,
            again="suspect" if flags.suspects else bool(flags.again),
        )
        say(f"Wrote {counted(len(ids), 'row')} to {path}.")
        say(f"When they are labelled, run: {_command(flags, 'import', path)}")
    elif flags.predictions or flags.max_error is not None:
        job.check_has_model()
        campaign.export_predictions(path, columns=every, max_error=flags.max_error)
        rows = "the rows with no label" if flags.max_error is None else "every row, and its status,"
        say(f"Wrote the predictions for {rows} to {path}.")
    else:
        campaign.export_labels(path, columns=every)
        say(f"Wrote {counted(len(campaign.labels), 'label')} to {path}.")
        say(f"For the model's predictions, run: {_command(flags, 'predict')}")


def import_(flags: Namespace) -> None:
    if (flags.file is None) != bool(flags.undo):
        raise ValueError("Name the file to import after the data, or pass --undo alone.")
    options = read_options(flags)
    if unused := sorted(options.keys() - {"encoding", "decimal"}):
        raise ValueError(f"An import finds the layout of its file. Leave out --{unused[0]}.")
    job = open_job(flags, reads_other_file=True)
    campaign = job.campaign
    if flags.undo:
        undone = counted(len(campaign.undo_import()), "row")
        say(f"Took back the last import, which had labelled {undone}.")
        return
    store = partial(
        campaign.import_labels,
        flags.file,
        labeler=flags.labeler,
        new_classes=flags.new_classes or (False if job.recipe.classes else None),
        verbatim=bool(flags.verbatim),
        **options,
    )
    is_first = not campaign.task.classes
    report = store()
    if is_first and not all(isinstance(name, str) for name in report.new_classes):
        campaign.undo_import()  # a first sheet of 0 and 1 has made the classes numbers
        campaign.add_classes(list(map(str, report.new_classes)))
        store()
    say(in_flags(str(report)))


def predict(flags: Namespace) -> None:
    job = open_job(flags, reads_other_file=flags.file is not None)
    file = job.file
    if flags.file is not None:
        file = read_data(
            flags.file, ReadOptions(**read_options(flags)), expected=job.recipe.columns
        )
        for note in file.notes:
            say(note)
    source = file.path.resolve()
    path = flags.output or source.with_name(f"{source.stem}.predictions.csv")
    write_predictions(job, file, path, flags)
    say(f"Wrote the predictions for {counted(len(file.cells), 'row')} to {path}.")


COMMANDS: dict[str, Callable[[Namespace], None]] = {
    "label": label,
    "status": status,
    "export": export,
    "import": import_,
    "predict": predict,
}


def _command(flags: Namespace, name: str, *more: object) -> str:
    campaign = [] if flags.campaign is None else ["--campaign", flags.campaign]
    return command(name, flags.data, *more, *campaign)


def _describe(recipe: Recipe) -> str:
    if recipe.mode == "images":
        return "images."
    if recipe.mode == "text":
        return f"texts, from {preview(recipe.inputs)}."
    by_type = defaultdict(list)
    for name, kind in recipe.inputs.items():
        by_type[_TYPE_NAMES[kind]].append(name)
    lines = [f"  {kind}: {preview(names, 50)}" for kind, names in by_type.items()]
    return "\n".join(["rows of a table. To leave a column out, pass --ignore.", *lines])


def _estimates(job: Job) -> list[str]:
    """The pool's mean or its classes' shares, or what the audit lacks for those."""
    try:
        if job.recipe.task == "number":
            mean = job.campaign.estimate_mean()
            return [f"{mean.value:.4g} (95% interval {mean.low:.4g} to {mean.high:.4g})"]
        shares = job.campaign.estimate_shares()
    except NoAnswerError as error:
        return [in_flags(str(error))]
    largest = sorted(shares.items(), key=lambda item: -item[1].value)[:_LISTED]
    named = {"(skipped)" if name is None else str(name): share for name, share in largest}
    width = max(map(len, named))
    lines = [
        f"{name:<{width}} {share.value:>6.1%} (95% interval {share.low:.1%} to {share.high:.1%})"
        for name, share in named.items()
    ]
    rest = len(shares) - len(lines)
    return lines + [f"and {rest:,} more, in the report"] * bool(rest)


def _next_step(found: Status, flags: Namespace) -> str:
    go_on, results = _command(flags, "label"), _command(flags, "predict")
    if found.cold_start:
        return f"Next, label more rows: {go_on}"
    if found.recall and found.stop_reason:
        return f"Next, write out what was found: {_command(flags, 'export', 'labels.csv')}"
    if found.stop_reason:
        return f"Next, write the predictions: {results}"
    return f"Next, label more rows: {go_on}\nOr write the predictions as they are: {results}"


def _check_export_flags(flags: Namespace, kind: str) -> None:
    """A flag that the export would not use is a misunderstanding."""
    wants_predictions = flags.predictions or (flags.max_error is not None and kind != "report")
    if (kind != "labels") + bool(wants_predictions) + (flags.batch is not None) > 1:
        raise ValueError(
            "An export is one of these: a batch (--batch), predictions (--predictions or "
            "--max-error), a report (.html) or the model (.pkl). Ask for one at a time."
        )
    if flags.batch is None and (given := [name for name in _BATCH_FLAGS if getattr(flags, name)]):
        raise ValueError(f"--{given[0].replace('_', '-')} is for a batch. Pass --batch N too.")
    if flags.batch is None and kind == "labels" and flags.file.suffix.lower() not in SHEETS:
        raise ValueError(
            f"{flags.file.name} must end in .csv or .xlsx for labels or predictions, in .html for "
            "a report, or in .pkl for the model. For Label Studio or doccano, pass --batch N."
        )
