.. _nets-benchmark:

Neural nets
-----------

A small CNN learns MNIST (LeCun, Cortes and Burges) from a pool of 10,000, over four seeds, and CIFAR-10
(Krizhevsky) from a pool of 5,000, over three. All strategies share their first, random labels, and the
net is trained afresh each round. The figures are test accuracy in percent, with half of a 95% interval.
Gains are paired with random's. To run some parts alone, name them, as in `digits ablation`.

.. code-block:: console

   $ python -m benchmarks.nets --data DIR --save

.. image:: results/nets_mnist.png
   :alt: Learning curves on MNIST

.. include:: results/nets_mnist.table

On CIFAR-10 a net this small, with so few labels, gains from no strategy. These images were
decoded from a JPEG copy of its test split.

.. image:: results/nets_cifar10.png
   :alt: Learning curves on CIFAR-10

.. include:: results/nets_cifar10.table

An MLP with one hidden layer on the bundled digits, over ten seeds:

.. include:: results/nets_digits.table

The cost of a margin query:

.. include:: results/nets_speed.table

.. _learning-loss-benchmark:

Learning loss
~~~~~~~~~~~~~

The paper's form, `learning_loss`, trails random on all three sets. `LossHerding()` beats random on
digits and MNIST, and ties with it on CIFAR-10. The next table goes from one to the other, on the same
tasks and seeds. "One class" is the share of a batch that its commonest class takes.

.. include:: results/nets_ablation.table

- Joint training harms the net, even if the picks are random.
- A module that reads hidden layers gives much of a batch to one class, however it is trained. One
  that reads the sorted probabilities cannot tell the classes apart, and learns how unsure the net is.
- Herding spreads the batch. On digits it does as well with no predicted loss at all.

The paper starts from 1,000 labels and adds 1,000 a round, up to 10,000. This is the same CNN on MNIST
up to 5,000, from a pool of 50,000, over five seeds. Margin is best. Neither form of learning loss
beats random beyond noise with its defaults, but a shorter shortlist does.

.. include:: results/nets_mnist_large.table

In regression it does not help. This is R² in percent, for an MLP on California housing, from a pool of
2,000 in batches of 50, over ten seeds:

.. include:: results/nets_houses.table

The jointly trained module does rank losses. This is how often it orders two held-out rows rightly,
after 1,000 training rows and over three seeds. Chance is 50%.

.. include:: results/nets_ranking.table
