import tiny  # noqa: F401  (first, as it takes the libraries offline)
