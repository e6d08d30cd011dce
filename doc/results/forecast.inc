.. _forecast-benchmark:

Forecasts
---------

:func:`~skactive.evaluation.forecast_score` forecasts the score at twice the labels, from 50, 100,
200 and 400. The sets, pools and models are those of :ref:`label-efficiency`, with `"random"`,
`"auto"` and, for classifiers, `"margin"`. Five sets of text and image embeddings are added, with
logistic regression. Batches grow from 10 to 100, and there is one seed.

.. code-block:: console

   $ python -m benchmarks.forecast --data DIR --save

The truth is the later model's score, either on the same *audit* rows or on a separate *test* set of
1,000 to 4,800 rows. A small set gives the audit all the rows that it has, and has no test set.

- *No change* is the mean absolute error of assuming that the score stays as it is, in points.
- *Power law* and *forecast* are mean absolute errors as a share of that. The power law is the
  least-squares line of log error on log labels, through the same refits.
- *Median set* is the forecast's share on the median data set. It is higher, because the sets with
  the largest gains are the easiest to forecast, and count most in the mean.
- *Covers* and *gain covers* are how often the 80% intervals of the score and of the gain hold the
  truth.
- A forecast that is *declined* counts as no change in the errors. A learner that is still in its
  cold start has no score, and is left out.

The constants were fitted on the *development* sets with other seeds and more kinds of model, and on
four synthetic regression tasks. No constant was fitted on the sets that are *held out*, though the
limit on a regressor's gain was added after a first run on all sets showed Ridge's gains overrated.

.. include:: results/forecast.table

With an audit of 2,000 rows, the forecast about halves the error of assuming no change. With 200,
the audit's own noise is about as large as the gain, and the error falls by only a fifth to a third.
The interval is for new rows, so it is too wide for the score on the same small audit.

.. include:: results/forecast_scores.table

Regressors are harder. With an audit of 200 rows, their forecast for new rows is hardly better than
the present score.

The last table is for the largest audit, against the same rows. It adds a single decision tree and
naive Bayes, whose scores jump from one fit to the next: their forecasts gain little, and their
intervals are too narrow. Ridge on random labels has little left to gain, and the forecast adds
almost nothing.

.. include:: results/forecast_models.table
