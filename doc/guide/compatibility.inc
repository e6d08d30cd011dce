.. Written by python -m tests.strategies.compatibility

These work with every model: `"auto"`, `"random"`, `"committee"`, `"bald"`, `"core_set"`, `"lcmd"`, `"facility_location"`, `"max_herding"`, `"uncertainty_herding"`, `"log_determinant"`, `"density"`, `"graph"`, `"typiclust"`, `"prob_cover"`, `KernelVarianceReduction`. The columns are the others:

1. `"margin"`, `"least_confident"`, `"entropy"`, `BoundaryDesign`
2. `"badge"`, `"expected_error"`, `RareClass`
3. `"predictive_std"`
4. `"variance_reduction"`, `"a_optimal"`, `"d_optimal"`
5. `"batch_bald"`, `"epig"`
6. `"learning_loss"`, `LossHerding`
7. `"disagreement"`, `"hierarchical"`, `"drop_query"`, `ClassBalanced`
8. `CostSensitiveMargin`
9. `RobustDesign`

.. csv-table::
    :header-rows: 1

    model, 1, 2, 3, 4, 5, 6, 7, 8, 9
    "logistic regression, LDA", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, i
    "SVC, RidgeClassifier, SGD", ✓, ✓, b, ✓, ✓, ✓, ✓, f, i
    "tree, forest and GP classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, i
    "boosted classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, i
    "neural classifiers", ✓, ✓, b, ✓, ✓, ✓, ✓, ✓, i
    "other classifiers: bagging, AdaBoost, neighbours, naive Bayes", ✓, ✓, b, h, ✓, ✓, ✓, ✓, i
    "a threshold on a classifier", ✓, ✓, b, h, ✓, ✓, ✓, ✓, i
    "only decision values", ✓, ✓, b, h, ✓, ✓, ✓, f, i
    "only predictions, as hard voting", e, e, b, h, ✓, ✓, ✓, f, i
    "multi-label classifiers", ✓, c, b, h, c, d, c, c, i
    "nets that classify pixels", ✓, c, b, c, c, ✓, c, c, i
    "nets that tag tokens", ✓, c, b, c, c, ✓, c, c, i
    "Ridge, Lasso, LinearRegression", a, a, g, ✓, ✓, ✓, a, a, ✓
    "BayesianRidge", a, a, ✓, ✓, ✓, ✓, a, a, ✓
    "GLMs, SVR, KernelRidge, XGBRFRegressor, neural regressors", a, a, g, ✓, ✓, ✓, a, a, i
    "forest and GP regressors", a, a, ✓, ✓, ✓, ✓, a, a, i
    "boosted regressors", a, a, ✓, ✓, ✓, ✓, a, a, i
    "bagged regressors", a, a, ✓, h, ✓, ✓, a, a, i
    "other regressors", a, a, g, h, ✓, ✓, a, a, i
    "skorch's plain NeuralNet", a, a, g, h, ✓, ✓, a, a, i

A letter is a refusal: **a** not a classifier; **b** not a regressor; **c** several outputs; **d** several outputs, and not a net; **e** no confidence; **f** no probabilities; **g** no spread; **h** no features; **i** not least squares.
