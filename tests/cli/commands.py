"""Running the command in this process, and the files that the tests give it."""

import csv
from pathlib import Path

import numpy as np
import pytest

from skactive import Campaign
from skactive._cli import main

WORDS = {
    "bug": ["crash", "error", "freezes", "blank", "broken", "bug"],
    "billing": ["invoice", "refund", "charged", "price", "receipt", "billing"],
    "account": ["password", "login", "email", "profile", "username", "account"],
}
FILLER = ["please", "help", "the", "app", "is", "again", "with", "my", "why", "today"]
TFIDF = ("--encoder", "tfidf")


class Shell:
    """`label` ends where the page would start, with `campaign` and `page` as it would get them."""

    def __init__(self, capsys, monkeypatch):
        self._capsys, self.campaign, self.page = capsys, None, None
        monkeypatch.setattr(Campaign, "serve", lambda own, **page: self._serve(own, page))

    def __call__(self, *words):
        main([str(word) for word in words])
        return self._capsys.readouterr().out

    def fails(self, *words):
        with pytest.raises(SystemExit) as stop:
            self(*words)
        assert stop.value.code
        return self._capsys.readouterr().err

    def _serve(self, campaign, page):
        self.campaign, self.page = campaign, page


def tickets(n=60, seed=0):
    """Texts, and the class of each."""
    rng, topics = np.random.default_rng(seed), [list(WORDS)[row % 3] for row in range(n)]
    texts = [" ".join([*rng.choice(FILLER, 4), *rng.choice(WORDS[x], 3)]) for x in topics]
    return texts, topics


def write(path, **columns):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([list(columns), *zip(*columns.values(), strict=True)])


def read(path):
    with Path(path).open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


def partly(labels, n):
    return [*labels[:n], *[""] * (len(labels) - n)]


def agreement(one, other):
    return np.mean([a == b for a, b in zip(one, other, strict=True)])
