"""What each strategy needs and each model family has, stated by hand.

test_contract.py holds the library to this. Run it as a module to rewrite the guide's table.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from catboost import CatBoostClassifier, CatBoostRegressor
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import ensemble, linear_model, svm
from sklearn.compose import TransformedTargetRegressor
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessClassifier, GaussianProcessRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier, OutputCodeClassifier
from sklearn.multioutput import MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.semi_supervised import LabelSpreading
from sklearn.tree import DecisionTreeClassifier
from skorch import NeuralNet
from torch import nn
from xgboost import XGBClassifier, XGBRegressor, XGBRFClassifier, XGBRFRegressor

from skactive import strategies
from tests.nn import nets
from tests.nn.nets import Tagger, segmenter
from tests.problems import blobs, line

TABLE = Path(__file__).parents[2] / "doc/guide/compatibility.inc"

#: For each thing that a model may lack: how the guide says so, and how the error does.
REASONS = {
    "classes": ("not a classifier", "a classifier"),
    "numbers": ("not a regressor", "a regressor"),
    "one": ("several outputs", "one label or number for each row"),
    "losses": ("several outputs, and not a net", "one label or number for each row"),
    "confidence": ("no confidence", "predict_proba or decision_function"),
    "probabilities": ("no probabilities", "predict_proba"),
    "spread": ("no spread", "predict.return_std=True. or an ensemble's members"),
    "beliefs": ("no spread, and no trees", "a regressor with a spread"),
    "fisher": ("no features", "a model with features of its own .*"),
    "least_squares": ("not least squares", "a linear least-squares regressor"),
}

#: Strategies, and their needs in the order in which a lack is reported.
NEEDS = {
    (
        *("auto", "random", "committee", "bald", "core_set", "lcmd", "facility_location"),
        *("max_herding", "uncertainty_herding", "log_determinant", "density", "graph"),
        *("typiclust", "prob_cover", "KernelVarianceReduction"),
    ): (),
    ("margin", "least_confident", "entropy", "BoundaryDesign"): ("classes", "confidence"),
    ("badge", "expected_error", "RareClass"): ("classes", "confidence", "one"),
    ("predictive_std",): ("numbers", "spread"),
    ("ExpectedImprovement", "UpperConfidenceBound", "ThompsonSampling"): (
        "numbers",
        "beliefs",
        "one",
    ),
    ("variance_reduction", "a_optimal", "d_optimal"): ("fisher", "one"),
    ("batch_bald", "epig"): ("one",),
    ("learning_loss", "LossHerding"): ("losses",),
    ("disagreement", "hierarchical", "drop_query", "ClassBalanced"): ("classes", "one"),
    ("CostSensitiveMargin",): ("classes", "probabilities", "one"),
    ("RobustDesign",): ("least_squares", "one"),
}


def one_label(classify):
    X, y = blobs(21, n_classes=2 + classify) if classify else line(21)
    return X, np.array(["a", "b", "c"])[y] if classify else np.exp(y / 3)


def two_classes(classify):
    return blobs(21, n_classes=2)


def tags(classify):
    X, _ = blobs(21)
    return X, (X[:, :2] > np.median(X[:, :2], axis=0)).astype(int)


def masks(classify):
    images = np.random.default_rng(0).normal(size=(21, 3, 2, 4))
    return images, images.argmax(axis=1)


def token_tags(classify):
    words = np.random.default_rng(0).integers(1, 10, size=(21, 5))
    return words, words % 3


@dataclass
class Family:
    name: str
    has: str
    models: list
    data: Callable = one_label


CLASSIFIER = "classes one losses confidence probabilities"
REGRESSOR = "numbers one losses"
FAMILIES = [
    Family(
        "logistic regression, LDA",
        f"{CLASSIFIER} fisher",
        [
            linear_model.LogisticRegression(),
            LinearDiscriminantAnalysis(),
            XGBClassifier(booster="gblinear", n_estimators=2, n_jobs=1),
            make_pipeline(RandomOverSampler(), linear_model.LogisticRegression()),
        ],
    ),
    Family(
        "SVC, RidgeClassifier, SGD",
        "classes one losses confidence fisher",
        [svm.SVC(), svm.LinearSVC(), linear_model.RidgeClassifier(), linear_model.SGDClassifier()],
    ),
    Family(
        "tree, forest and GP classifiers",
        f"{CLASSIFIER} fisher",
        [
            DecisionTreeClassifier(),
            ensemble.RandomForestClassifier(3),
            XGBRFClassifier(n_estimators=2, min_child_weight=0, n_jobs=1),
            GaussianProcessClassifier(optimizer=None),
        ],
    ),
    Family(
        "boosted classifiers",
        f"{CLASSIFIER} fisher",
        [
            ensemble.GradientBoostingClassifier(n_estimators=2),
            ensemble.HistGradientBoostingClassifier(max_iter=2, min_samples_leaf=2),
            XGBClassifier(n_estimators=2, min_child_weight=0, n_jobs=1),
            LGBMClassifier(n_estimators=2, min_child_samples=2, min_data_in_bin=1, n_jobs=1),
            CatBoostClassifier(2, depth=2, thread_count=1),
        ],
    ),
    Family(
        "neural classifiers",
        f"{CLASSIFIER} fisher",
        [MLPClassifier(5, max_iter=5), nets.classifier(max_epochs=1)],
    ),
    Family(
        "other classifiers: bagging, AdaBoost, neighbours, naive Bayes",
        CLASSIFIER,
        [
            ensemble.BaggingClassifier(n_estimators=3, max_features=2),
            ensemble.AdaBoostClassifier(n_estimators=3),
            KNeighborsClassifier(3),
            GaussianNB(),
            LabelSpreading(),
        ],
    ),
    Family(
        "a threshold on a classifier",
        CLASSIFIER,
        [FixedThresholdClassifier(GaussianNB())],
        two_classes,
    ),
    Family(
        "only decision values",
        "classes one losses confidence",
        [OneVsRestClassifier(svm.SVC()), svm.SVC(kernel="sigmoid")],
    ),
    Family(
        "only predictions, as hard voting",
        "classes one losses",
        [
            ensemble.VotingClassifier([("a", GaussianNB()), ("b", svm.LinearSVC())]),
            OutputCodeClassifier(GaussianNB()),
        ],
    ),
    Family(
        "multi-label classifiers",
        "classes confidence probabilities",
        [MultiOutputClassifier(linear_model.LogisticRegression())],
        tags,
    ),
    Family(
        "nets that classify pixels",
        "classes losses confidence probabilities fisher",
        [nets.classifier(segmenter, max_epochs=1)],
        masks,
    ),
    Family(
        "nets that tag tokens",
        "classes losses confidence probabilities fisher",
        [nets.classifier(Tagger, max_epochs=1)],
        token_tags,
    ),
    Family(
        "Ridge, Lasso, LinearRegression",
        f"{REGRESSOR} fisher least_squares",
        [
            linear_model.Ridge(),
            linear_model.Lasso(0.1),
            linear_model.LinearRegression(),
            GridSearchCV(linear_model.Ridge(), {"alpha": [1.0]}, cv=2),
        ],
    ),
    Family(
        "BayesianRidge",
        f"{REGRESSOR} spread beliefs fisher least_squares",
        [linear_model.BayesianRidge()],
    ),
    Family(
        "GLMs, SVR, KernelRidge, neural regressors",
        f"{REGRESSOR} fisher",
        [
            linear_model.PoissonRegressor(),
            svm.SVR(),
            KernelRidge(kernel="rbf"),
            MLPRegressor(hidden_layer_sizes=5, max_iter=5),
            nets.regressor(max_epochs=1),
        ],
    ),
    Family(
        "forest and GP regressors",
        f"{REGRESSOR} spread beliefs fisher",
        [ensemble.ExtraTreesRegressor(3), GaussianProcessRegressor(optimizer=None)],
    ),
    Family(
        "boosted regressors",
        f"{REGRESSOR} spread beliefs fisher",
        [
            ensemble.HistGradientBoostingRegressor(max_iter=4, min_samples_leaf=2),
            XGBRegressor(n_estimators=4, n_jobs=1),
            LGBMRegressor(n_estimators=4, min_child_samples=2, min_data_in_bin=1, n_jobs=1),
            CatBoostRegressor(4, depth=2, thread_count=1),
        ],
    ),
    Family(
        "GradientBoostingRegressor, XGBRFRegressor",
        f"{REGRESSOR} beliefs fisher",
        [
            ensemble.GradientBoostingRegressor(n_estimators=2),
            XGBRFRegressor(n_estimators=2, n_jobs=1),
        ],
    ),
    Family(
        "bagged regressors",
        f"{REGRESSOR} spread beliefs",
        [ensemble.BaggingRegressor(n_estimators=3)],
    ),
    Family(
        "other regressors",
        REGRESSOR,
        [KNeighborsRegressor(3), TransformedTargetRegressor(linear_model.Ridge())],
    ),
    Family(
        "skorch's plain NeuralNet",
        REGRESSOR,
        [
            NeuralNet(
                nn.Sequential(nn.Linear(4, 1), nn.Flatten(0)),
                nn.MSELoss,
                **nets.QUICK | {"max_epochs": 1},
            )
        ],
    ),
]


def resolved(name):
    """A strategy from its name in the table."""
    if name == "CostSensitiveMargin":
        return strategies.CostSensitiveMargin(1 - np.eye(3))
    return name if name.islower() else getattr(strategies, name)()


def why_refused(family, needs):
    return next((need for need in needs if need not in family.has.split()), None)


def as_rst():
    always, *groups = NEEDS
    letters = dict(zip(REASONS, "abcdefghijklmnop", strict=False))

    def names(group):
        return ", ".join(f'`"{name}"`' if name.islower() else f"`{name}`" for name in group)

    rows = [["model", *map(str, range(1, len(groups) + 1))]]
    for family in FAMILIES:
        reasons = (why_refused(family, NEEDS[group]) for group in groups)
        rows.append([f'"{family.name}"', *(letters.get(reason, "✓") for reason in reasons)])
    lines = [
        ".. Written by python -m tests.strategies.compatibility\n",
        f"These work with every model: {names(always)}. The columns are the others:\n",
        *(f"{number}. {names(group)}" for number, group in enumerate(groups, 1)),
        "\n.. csv-table::\n    :header-rows: 1\n",
        *("    " + ", ".join(row) for row in rows),
        "\nA letter is a refusal: "
        + "; ".join(f"**{letters[need]}** {REASONS[need][0]}" for need in REASONS)
        + ".",
    ]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    TABLE.write_text(as_rst(), "utf-8")
