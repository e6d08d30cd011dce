"""Store what users store, so that later releases can be tested on it.

At each release, run `python tests/releases/record.py` with the released code, and commit the
folder that it makes. Never run it again for that version.
"""

import inspect
import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import skactive

PHRASES = {"bug": '=the "app" crashes', "billing": "refund,\nplease", "café": "Café is cold"}
TRUTH = {f"{row:04}": list(PHRASES)[row % 3] for row in range(60)}
TABLE = pd.DataFrame(
    {
        "text": [f"{PHRASES[label]} {id_}" for id_, label in TRUTH.items()],
        "amount\n(EUR)": np.arange(60) / 7,
    }
)
FEATURES = (np.arange(600).reshape(200, 3) * [0.37, 0.53, 0.71]) % 1


def open_campaign(path, **options):
    words = make_column_transformer((TfidfVectorizer(), "text"))
    model = make_pipeline(words, LogisticRegression())
    learner = skactive.ActiveLearner(model, "margin", random_state=0)
    return skactive.Campaign(path, learner, TABLE, ids=list(TRUTH), **options)


def contents(campaign):
    return {
        "labels": campaign.labels,
        "pending": campaign.pending.tolist(),
        "skipped": campaign.skipped.tolist(),
        "history": [
            [*each[:3], each.time.isoformat(), each.source, each.undone]
            for each in campaign.history()
        ],
    }


def picklable():
    """One of each public class that users pickle, with no fitted scikit-learn model inside."""
    from skactive import evaluation, stopping, strategies

    needed = {"strategy": "margin", "first": "margin", "then": "random", "objective": max}
    objects = {}
    for name in strategies.__all__:
        if inspect.isclass(kind := getattr(strategies, name)) and name != "Context":
            parameters = inspect.signature(kind).parameters
            objects[name] = kind(**{key: needed[key] for key in needed if key in parameters})
    rule = stopping.AnyOf([stopping.StablePredictions(), stopping.LowUncertainty()])
    learner = skactive.ActiveLearner(
        LogisticRegression(), strategies.entropy, stopping=rule, random_state=0
    )
    stream = skactive.StreamLearner(LogisticRegression(), random_state=0)
    stream.query(FEATURES)
    return objects | {
        "learner": learner.teach(FEATURES[:3], ["a"] * 3, sample_weight=[1, 2, 3]),
        "pipeline": skactive.ActivePipeline([("learner", learner)]),
        "stream": stream.teach(FEATURES[:3], ["a"] * 3),
        "scorer": evaluation.make_area_scorer(),
        "estimate": evaluation.estimate_score(DummyClassifier().fit([0], [0]), [0, 0], [0, 1]),
        "comparison": evaluation.compare_strategies(
            LogisticRegression(), FEATURES, FEATURES[:, 0] > 0.5, "margin", budget=20, cv=2
        ),
    }


def record(folder):
    from skactive.afa import AFAClassifier

    (folder / "objects.pkl").write_bytes(pickle.dumps(picklable()))
    campaign, facts = open_campaign(folder / "campaign.db", audit_size=5), {}
    first = campaign.export_batch(folder / "imported.csv", 6, columns=["text"], labeler="a")
    sheet = pd.read_csv(folder / "imported.csv", dtype=str)
    sheet.assign(label=sheet["id"].map(TRUTH)).to_csv(folder / "imported.csv", index=False)
    campaign.import_labels(folder / "imported.csv")
    campaign.export_labels(folder / "labels.xlsx", columns=["text"])
    campaign.teach(first[:1], ["other"], labeler="b")
    campaign.skip(campaign.query(2))
    for name in ("batch.csv", "batch.xlsx"):
        facts[name] = campaign.export_batch(folder / name, 5, suggest=True, labeler="a").tolist()
    campaign.export_predictions(folder / "predictions.csv", columns=["text"])
    facts["campaign"] = contents(campaign)

    afa = AFAClassifier(max_steps=20_000, random_state=0).fit(FEATURES, FEATURES[:, 0] > 0.5)
    afa.save(folder / "afa.npz")
    facts["afa"] = afa.predict_proba(FEATURES[:10]).round(6).tolist()
    (folder / "facts.json").write_text(json.dumps(facts) + "\n")


if __name__ == "__main__":
    (target := Path(__file__).with_name(skactive.__version__)).mkdir()
    record(target)
