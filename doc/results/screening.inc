.. _screening-benchmark:

Screening
---------

Each run starts from one random row of each class, and reads in batches of 10. WSS@95 is the share of
rows unread when 95% of the relevant ones have been found, less 5 points. *skactive* is
`ScreeningClassifier` with `RareClass`, on the raw title and abstract. *ASReview* is the default
recipe of ASReview 3, rebuilt in scikit-learn: sublinear TF-IDF of words and pairs, and a linear SVM
with C = 0.11 in which the relevant rows together weigh 9.8 times the others. The 95% intervals are
over five starts, and say nothing of how other reviews would differ.

.. code-block:: console

   $ python -m benchmarks.screening --data DIR --save

.. include:: results/screening.table

The gain is mostly on `wilson`, and the recipe is ahead on `nudging`. It is also quicker: 0.05 s a
round against 0.2 s, on one core.

The model's one setting was chosen on these three reviews, and on nine problems made from their
abstracts, so that table flatters it. The sets below had no part in the choice. They are samples, in
which the rarest class is sought, or every 26th intent of `banking77`. They are short texts,
embeddings and tables, for which the recipe was not made. On numbers, its SVM gets the same columns.

.. include:: results/screening_others.table

`TargetRecall` and buscarpy's `calculate_h0` are asked after each batch of the same runs, for a recall
of 95% with 95% confidence. *Missed* is the share of runs that stopped below that recall. Both rankings
are good, so the rules stop together.

.. include:: results/screening_stopping.table

Runs on one review end in much the same order, so those say little about how often a rule misses. For
that, the reviews' labels are put in made-up orders:

.. include:: results/screening_orders.table

On a useless ranking buscarpy misses too often, and `TargetRecall` reads more to prevent it. Both miss
too often when a ranking finds most relevant rows at once and is blind to the rest.
