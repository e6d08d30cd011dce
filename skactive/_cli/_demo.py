"""With no sub-command: learn digits from no labels, with the default strategy and two baselines."""

from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

from skactive.evaluation import compare_strategies

STRATEGIES = ("random", "margin", "auto")


def run_demo(n_labels: int, n_splits: int) -> None:
    X, y = load_digits(return_X_y=True)
    model = LogisticRegression(max_iter=500)
    settings = {"budget": n_labels, "cv": n_splits, "random_state": 0, "verbose": 1}
    result = compare_strategies(model, X / 16, y, STRATEGIES, **settings)
    print("Test accuracy of logistic regression on digits\n")
    print("labels" + "".join(f"{strategy:>20}" for strategy in STRATEGIES))
    for index, count in enumerate(result.n_labels):
        means = (result.scores[strategy][:, index].mean() for strategy in STRATEGIES)
        print(f"{count:>6}" + "".join(f"{mean:>20.3f}" for mean in means))
    print(f"\n{result}")
