.. _stopping-benchmark:

Stopping and estimates
----------------------

Logistic regression learns each classification set of :ref:`label-efficiency` with `"auto"`, in
batches of 10 and with no cap, until `StablePredictions()` fires. The *gap* is its test accuracy
minus that with the whole pool labelled, in points. Figures are medians over three seeds. A run *ran
out* if it labelled the whole pool.

.. code-block:: console

   $ python -m benchmarks.stopping --data DIR --save

.. include:: results/stopping.table

The rule saves least on noisy sets such as `credit_g` and `wine_quality_white`, where every batch
moves some predictions. Join it with a `Budget`.

The same command checks the 95% intervals of :func:`~skactive.evaluation.estimate_score`, on the 20
sets with 10 seeds. A model trained on 100 labels of margin sampling is measured with 100 test
labels. The truth is its accuracy on the whole test set. Widths and errors are in points.

.. include:: results/stopping_coverage.table
