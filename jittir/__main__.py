"""`python -m jittir`."""

import sys

from jittir.cli import main

if __name__ == "__main__":
    sys.exit(main())
