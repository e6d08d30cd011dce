"""
Buying only the features that a row needs
=========================================

In CUBE each of eight classes shows itself in three of 20 features, so what is worth measuring
next depends on what has been seen. The training here is kept short.
"""

import matplotlib.pyplot as plt

from skactive.afa import AFAClassifier, CostCurveDisplay, PathDisplay, PurchaseDisplay
from skactive.datasets import make_cube

X, y = make_cube(5000, random_state=0)
X_test, y_test = make_cube(1000, random_state=1)
clf = AFAClassifier(max_steps=100_000, random_state=0).fit(X, y)

# %%
# One model gives the whole curve. A cost weight lets hard rows spend what easy rows save, so it
# does better than a budget of the same mean cost. The star is what the model chose by default.

ax = CostCurveDisplay.from_estimator(clf, X_test, y_test, label="by cost weight").ax_
CostCurveDisplay.from_estimator(clf, X_test, y_test, budgets=range(9), label="by budget", ax=ax)
_ = ax.legend()

# %%
# The features from x10 on are noise, and are seldom bought. A row stops once its class is clear.

_, (left, right) = plt.subplots(1, 2, figsize=(10, 4.5), layout="constrained")
PurchaseDisplay.from_estimator(clf, X_test, ax=left)
PathDisplay.from_estimator(clf, X_test, row=0, ax=right)
plt.show()
