.. _afa-benchmark:

Feature acquisition
-------------------

Real data
~~~~~~~~~

The sets are PhysioNet 2012 (Silva et al.) with four targets, spambase (Hopkins et al.), and thyroid and
heart at the prices that Turney published. The fee that thyroid's blood tests share was not checked against
his paper. Each has three splits, with a quarter of the rows for testing. Every method pays for a feature
whose cell proves to be missing, and learns that it is.

.. code-block:: console

   $ python -m benchmarks.afa real --data DIR --save

First, :class:`~skactive.afa.AFAClassifier` with the prices and no other setting. "All" is boosted trees
with every feature. "Rules follow" is the share of test rows on which a tree of at most 12 leaves makes the
policy's purchases and prediction. The last column counts the requests for a `mean_cost`, five or six a
split, that were met within 5% on the test rows.

.. include:: results/afa_defaults.table

Short stay has only 51 positives, so its figures are noisy, and no row is likelier to be one than not: the
model warns of that, and needs `mistake_costs`. Heart has 76 test rows, whose mean cost varies by chance. Its
default buys only the four cheap features.

Beside its curves stand two fixed choices of features for each budget: forward selection, predicting with
the mean of a logistic model and boosted trees; and an MLP on the features that survive a group lasso.

.. image:: results/afa_real.png
   :alt: AUROC against mean cost on seven tasks

The area is the mean AUROC, from no cost up to 15 features or the price of all tests. In brackets is the
paired lead over forward selection, with its standard error. First, against the mean cost that was paid:

.. include:: results/afa_paid.table

Then against a hard budget for each row, which leaves a policy no way to save on easy rows. The second column
has histogram boosting as the `predictor`.

.. include:: results/afa_budget.table

On thyroid a cost weight jumps from buying nothing to one dear test for all, and so trails forward selection.
A `mean_cost` fills that gap. Boosted trees as the predictor gain nothing on any of these sets.

AUROC on spambase under a budget, over eight splits, with standard errors. GDFS's figures are from Covert et
al. (2023), on a split of their own.

.. code-block:: console

   $ python -m benchmarks.afa spambase --data DIR --save

.. include:: results/afa_spambase.table

The paper's comparisons
~~~~~~~~~~~~~~~~~~~~~~~

:func:`~skactive.datasets.make_cube` with `sigma=0.3`, 10,000 training rows and 30,000 test rows. Each variant
trains for its default length, on three seeds; ± is the standard error. "Features" is the mean number bought
for a row, and "noise features" counts those of them that say nothing in any class. The Bayes limit is the
true model with all features. Shim, Hwang and Yang report 0.8734 at 5.39 features.

.. code-block:: console

   $ python -m benchmarks.afa variants --save
   $ python -m benchmarks.afa noise --save

.. include:: results/afa_variants.table

.. image:: results/afa_variants.png
   :alt: Accuracy against features bought, for each variant

Joint training saves about a tenth of a feature, and the set encoder is well ahead of the naive one. Being free to stop is
worth ten points over RAM, but where every row must have exactly five features, RAM is the best. Accuracy at
features bought, as noise features are added:

.. include:: results/afa_noise.table

Looking ahead
~~~~~~~~~~~~~

The first of 12 features says which of four others gives the class, and alone it says nothing about
the class. The budget is 2, with 4,000 training rows, 10,000 test rows and three seeds. Without the first
feature the best accuracy is 0.625.

.. code-block:: console

   $ python -m benchmarks.afa gate --save

.. include:: results/afa_gate.table

Speed
~~~~~

The same CUBE with one seed, in CPU time on one core. In brackets is the ratio to release 0.1.0, which the
benchmark takes from git and runs too.

.. code-block:: console

   $ python -m benchmarks.afa speed --save

.. include:: results/afa_speed.table
