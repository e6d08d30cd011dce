.. _optimization-benchmark:

Optimisation
------------

.. _designs-benchmark:

Exact designs
-------------
