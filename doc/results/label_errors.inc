.. _label-errors-benchmark:

Label errors
------------

In a pool of 2,000 rows, 5, 10 or 20% of the labels are changed: to any other class (*uniform*), or
to the class with the nearest mean (*similar*). With two classes these are the same. Then 500 rows
are drawn at random, or 300 are picked in batches of 30 by a learner that is taught the changed
labels. *Precision* is the share of planted errors among the first `k` rows of a ranking, where `k` is
the number planted. Mistakes that a set already had count against both rankings.

cleanlab 2.9 ranks by the same model's probabilities from five folds. It gets the better of
`self_confidence` and `normalized_margin`, chosen with hindsight for each task, kind of error, and
random or picked rows. There are 14 tasks, with one run for each setting. Gains are paired
differences in points, with 95% intervals.

.. code-block:: console

   $ python -m benchmarks.label_errors --data DIR --save

.. include:: results/label_errors.table

The gain is largest where the model is a poor fit, as a linear one is for digits, or where errors go
to a similar class. With uniform errors in picked rows, half of the tasks show no clear gain, and
four of those are level or up to 2 points behind. On `sms_spam`, and on `magic` with a forest, no
gain is clear. The cells below hold three runs on random rows and six on picked ones, so they are
rough. The forest has 50 trees.

.. include:: results/label_errors_tasks.table

The method and its constants were chosen on the two sets marked *dev*, and on `letter`, `optdigits`,
`phoneme`, `satimage`, `segment`, `sick`, `spambase` and `splice`, which are left out here. In those
trials, with a smaller vocabulary, cleanlab was ahead on picked rows of `trec` with uniform errors.

Scores above 0.5 are about right on random rows, and too high on picked ones:

.. include:: results/label_errors_scores.table

With many labels the cost stays near that of the fits. This is one run of logistic regression on
synthetic rows with 100 features, 10 classes and 10% uniform errors.

.. code-block:: console

   $ python -m benchmarks.label_errors --data DIR --large --save

.. include:: results/label_errors_large.table
