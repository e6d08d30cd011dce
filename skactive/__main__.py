"""`python -m skactive`, which is the same as the `skactive` command."""

from skactive._cli import main

__all__ = ["main"]

if __name__ == "__main__":
    main()
