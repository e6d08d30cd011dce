.. Written by python -m tests.strategies.compatibility

These work with every model: `"auto"`, `"random"`, `"committee"`, `"bald"`, `"core_set"`, `"lcmd"`, `"facility_location"`, `"max_herding"`, `"uncertainty_herding"`, `"log_determinant"`, `"density"`, `"graph"`, `KernelVarianceReduction`. The columns are the others:

1. `"margin"`, `"least_confident"`, `"entropy"`
2. `"badge"`, `"expected_error"`, `RareClass`
3. `"predictive_std"`
4. `"variance_reduction"`, `"a_optimal"`, `"d_optimal"`
5. `"batch_bald"`, `"epig"`
6. `"learning_loss"`
7. `"disagreement"`, `"hierarchical"`, `ClassBalanced`
8. `CostSensitiveMargin`
9. `RobustDesign`

.. csv-table::
    :header-rows: 1

    model, 1, 2, 3, 4, 5, 6, 7, 8, 9
    "logistic regression, LDA", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, h
    "SVC, RidgeClassifier, SGD", ✓, ✓, b, ✓, ✓, ✓, ✓, e, h
    "tree, forest and GP classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, h
    "boosted classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, h
    "neural classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, h
    "other classifiers: bagging, AdaBoost, neighbours, naive Bayes", ✓, ✓, b, g, ✓, ✓, ✓, ✓, h
    "a threshold on a classifier", ✓, ✓, b, g, ✓, ✓, ✓, ✓, h
    "only decision values", ✓, ✓, b, g, ✓, ✓, ✓, e, h
    "only predictions, as hard voting", d, d, b, g, ✓, ✓, ✓, e, h
    "multi-label classifiers", ✓, c, b, g, c, c, c, c, h
    "Ridge, Lasso, LinearRegression", a, a, f, ✓, ✓, ✓, a, a, ✓
    "BayesianRidge", a, a, ✓, ✓, ✓, ✓, a, a, ✓
    "GLMs, SVR, KernelRidge, neural regressors", a, a, f, ✓, ✓, ✓, a, a, h
    "forest and GP regressors", a, a, ✓, ✓, ✓, ✓, a, a, h
    "boosted regressors", a, a, ✓, ✓, ✓, ✓, a, a, h
    "bagged regressors", a, a, ✓, g, ✓, ✓, a, a, h
    "other regressors", a, a, f, g, ✓, ✓, a, a, h
    "skorch's plain NeuralNet", a, a, f, g, ✓, ✓, a, a, h

A letter is a refusal: **a** not a classifier; **b** not a regressor; **c** several outputs; **d** no confidence; **e** no probabilities; **f** no spread; **g** no features; **h** not least squares.
