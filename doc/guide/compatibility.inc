.. Written by python -m tests.strategies.compatibility

These work with every model: `"auto"`, `"random"`, `"committee"`, `"bald"`, `"core_set"`, `"lcmd"`, `"facility_location"`, `"max_herding"`, `"uncertainty_herding"`, `"log_determinant"`, `"density"`, `"graph"`, `"typiclust"`, `"prob_cover"`, `KernelVarianceReduction`. The columns are the others:

1. `"margin"`, `"least_confident"`, `"entropy"`, `BoundaryDesign`
2. `"badge"`, `"expected_error"`, `RareClass`
3. `"predictive_std"`
4. `ExpectedImprovement`, `UpperConfidenceBound`, `ThompsonSampling`
5. `"variance_reduction"`, `"a_optimal"`, `"d_optimal"`
6. `"batch_bald"`, `"epig"`
7. `"learning_loss"`, `LossHerding`
8. `"disagreement"`, `"hierarchical"`, `"drop_query"`, `ClassBalanced`
9. `CostSensitiveMargin`
10. `RobustDesign`

.. csv-table::
    :header-rows: 1

    model, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10
    "logistic regression, LDA", ✓, ✓, b, b, ✓, ✓, ✓, ✓, ✓, j
    "SVC, RidgeClassifier, SGD", ✓, ✓, b, b, ✓, ✓, ✓, ✓, f, j
    "tree, forest and GP classifiers", ✓, ✓, b, b, ✓, ✓, ✓, ✓, ✓, j
    "boosted classifiers", ✓, ✓, b, b, ✓, ✓, ✓, ✓, ✓, j
    "neural classifiers", ✓, ✓, b, b, ✓, ✓, ✓, ✓, ✓, j
    "other classifiers: bagging, AdaBoost, neighbours, naive Bayes", ✓, ✓, b, b, i, ✓, ✓, ✓, ✓, j
    "a threshold on a classifier", ✓, ✓, b, b, i, ✓, ✓, ✓, ✓, j
    "only decision values", ✓, ✓, b, b, i, ✓, ✓, ✓, f, j
    "only predictions, as hard voting", e, e, b, b, i, ✓, ✓, ✓, f, j
    "multi-label classifiers", ✓, c, b, b, i, c, d, c, c, j
    "nets that classify pixels", ✓, c, b, b, c, c, ✓, c, c, j
    "nets that tag tokens", ✓, c, b, b, c, c, ✓, c, c, j
    "Ridge, Lasso, LinearRegression", a, a, g, h, ✓, ✓, ✓, a, a, ✓
    "BayesianRidge", a, a, ✓, ✓, ✓, ✓, ✓, a, a, ✓
    "GLMs, SVR, KernelRidge, neural regressors", a, a, g, h, ✓, ✓, ✓, a, a, j
    "forest and GP regressors", a, a, ✓, ✓, ✓, ✓, ✓, a, a, j
    "boosted regressors", a, a, ✓, ✓, ✓, ✓, ✓, a, a, j
    "GradientBoostingRegressor, XGBRFRegressor", a, a, g, ✓, ✓, ✓, ✓, a, a, j
    "bagged regressors", a, a, ✓, ✓, i, ✓, ✓, a, a, j
    "other regressors", a, a, g, h, i, ✓, ✓, a, a, j
    "skorch's plain NeuralNet", a, a, g, h, i, ✓, ✓, a, a, j

A letter is a refusal: **a** not a classifier; **b** not a regressor; **c** several outputs; **d** several outputs, and not a net; **e** no confidence; **f** no probabilities; **g** no spread; **h** no spread, and no trees; **i** no features; **j** not least squares.
