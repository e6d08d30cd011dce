.. _optimization-benchmark:

Optimisation
------------

Two test functions are minimised, Branin in 40 runs and Hartmann-6 in 60, one at a time. For each of 20 seeds, all the methods
start from the same 10 random runs. Regret is the true value of the best run made, less the known minimum, and ± is a standard
error. The seconds are for a whole search.

skactive and modAL 0.4.2 have the same Gaussian process: a Matérn kernel with a length scale for each factor, and noise. modAL
cannot synthesise, so it scores 10,000 new random points for each run. scikit-optimize 0.10.2 is `gp_minimize` with its own model.

.. code-block:: console

   $ python -m benchmarks.experiments functions --data DIR --save

.. include:: results/experiments_functions.table

Without noise, expected improvement has a lower median regret than either peer, in less time. On Hartmann-6 some seeds end in a
local minimum, which rules the mean, and there scikit-optimize's EI is ahead by less than a standard error. With noise, modAL is ahead
by about one. Most of the time is the model's fit, so the lead over modAL in time is small. Another kernel, or fewer
points for modAL, can reverse it.

The pool below is the 1,030 mixes of the UCI concrete data (Yeh, 1998). Nine have a strength of 79 MPa or more, and the strongest
has 82.6. A cell is the median, over 20 seeds, of the best strength in 40 runs, of which the first 5 are random. In brackets are
the seeds that reach 79.

.. code-block:: console

   $ python -m benchmarks.experiments concrete --data DIR --save

.. include:: results/experiments_concrete.table

.. _designs-benchmark:

Exact designs
-------------

Designs for a full quadratic, from a grid of three levels or from uniform random candidates. `DOptimal` is judged by
:func:`~skactive.evaluation.evaluate_design`'s `determinant`, where higher is better, and `VarianceReduction` by its
`mean_variance`, where lower is. Each figure is the worst of 3 seeds, or of 20 for the 27 candidates. For those, R's AlgDesign
reaches 0.46304.

.. code-block:: console

   $ python -m benchmarks.experiments designs --data DIR --save

.. include:: results/experiments_designs.table
