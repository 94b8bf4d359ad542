"""Run the command line as `python -m valiter`."""

from ._native import main

raise SystemExit(main())
