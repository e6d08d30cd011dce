"""Array maths that knows no estimator."""
