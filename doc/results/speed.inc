.. _speed-benchmark:

Speed and memory
----------------

One query of 100 after 100 labels, on ten Gaussian classes in 64 dimensions, with logistic regression
or Ridge. Each method races its fastest peer in the same run, and each time is the least of up to five.
The machine is shared, and a ratio can move by a fifth from one run to the next.
*MB* is our peak of extra memory, from `tracemalloc`. The peers are modAL 0.4.2, scikit-activeml 1.0.1,
bmdal_reg 3.0.2 and apricot 0.6.1. The two tables of `benchmarks.speed` come
from an AMD EPYC (Zen 4) with OpenBLAS's SkylakeX kernel.

.. code-block:: bash

    python -m benchmarks.speed --save

.. include:: results/speed.table

- Where the peer is `predict_proba`, it is one bare call on the pool, and the goal is a limit on how
  much slower a query may be.
- No library has exact softmax variance reduction. Its peer recomputes every candidate's gain from its
  Fisher factor, timed for one pick and multiplied by 100. The default's gain is a share of what exact
  greedy gains on 10,000 rows.
- apricot compiles its code on every fit. That time, measured on 200 rows, is taken off.
- The committee and BatchBALD share ten fitted members with the peer. BatchBALD samples ten outcomes,
  as the peer does, so the picks part after the first few.

The same on real embeddings, MNIST (LeCun, Cortes and Burges) in 64 principal components. The
pool is smaller, so fixed costs weigh more, and several speed-ups are lower:

.. code-block:: bash

    python -m benchmarks.speed --data DIR --save

.. include:: results/speed_embeddings.table

The library's own cost, beside a plain margin loop on digits and beside `import sklearn`:

.. code-block:: bash

    python -m benchmarks.overhead --save

.. include:: results/overhead.table

.. _batches-benchmark:

Large batches from sentence embeddings
--------------------------------------

The pool is 100,000 float32 rows of 384 dimensions: the 13,083 texts of `banking77` (Casanueva et al.),
encoded by all-MiniLM-L6-v2, and repeated with noise of a tenth of their standard deviation. Logistic
regression has 1,000 labels in 77 classes. *Units* is the time for 1,000 picks over that of one
`predict_proba` on the pool, about 0.15 s. A goal is met within that many units, 500 MB, and 13 times the
time for 100 picks. The first run encodes the texts, which needs the extra `pretrained`. Units move by a
fifth between runs on this shared machine, so `"auto"` and variance reduction have little room.

.. code-block:: bash

    python -m benchmarks.speed.batches --data DIR --save

.. include:: results/speed_batches.table

What those queries keep of the objective that `exact=True` reaches, measured on the whole pool with one
seed. In brackets is what random picks keep. The exact batches take several minutes.

.. code-block:: bash

    python -m benchmarks.speed.batches --data DIR --losses --save

.. include:: results/speed_losses.table

- Margin and core-set take no shortcut that changes a pick. The objectives are the picks' uncertainty
  above the pool's mean, and one over the covering radius.
- BADGE is random, so its figure moves with the seed. Its objective is one over the sum of squared
  distances to the picks' gradients, which hardly tells it from random picks.
- Variance reduction is compared with exact greedy at rank 1, since the full softmax matrix would not fit
  in memory. What rank 1 itself loses is not in this table.
- Herding and facility location lose most, above all in the smaller batch, which they choose on a sample
  of `max_rows`. The larger one is chosen in :doc:`cells <guide/scale>`. Raise `max_rows` to lose less.

.. _fisher-benchmark:

Fisher design on raw data
-------------------------

Twenty rounds from no labels, with logistic regression behind TF-IDF (`C=10`) or a ColumnTransformer.
The pool is the whole set, less 2,000 test rows. The figures are test accuracy, in percent and averaged
over three seeds, and variance reduction's slowest query and extra memory. The sets are `trec` (Li and
Roth), `banking77` (Casanueva et al.) and `adult` (Becker and Kohavi).

.. code-block:: bash

    python -m benchmarks.real_data --data DIR --save

.. include:: results/real_data.table

The same command runs `GridSearchCV(ActiveLearner(LogisticRegression(), budget=100), ...)` on the
bundled digits, with five seeds. On raw pixels, from 0 to 16, the default `C` leaves the model
overconfident, and the lead over random is smaller.

.. include:: results/digits_search.table

.. _fidelity-benchmark:

Expected error and hierarchical sampling
----------------------------------------

Spearman's correlation between each fast form of expected error and real refits: the mean of two seeds,
with the lower in brackets. Logistic regression has 100 labels and a pool of 100, from `spambase`
(Hopkins et al.), `satimage` (Srinivasan) and `pendigits` (Alpaydin and Alimoglu).

.. code-block:: bash

    python -m benchmarks.fidelity --data DIR --save

.. include:: results/expected_error.table

Hierarchical sampling beside random, after 100 labels from a pool of 1,000 in twelve clusters of very
unequal size. Accuracy is in percent, for a nearest-neighbour model on new rows and for the labels that
the tree implies, over 20 seeds, with the standard error of the paired difference.

.. include:: results/hierarchical.table
