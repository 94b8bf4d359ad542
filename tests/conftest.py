"""A shell's background job starts deaf to Ctrl-C, and the tests that send it would never end."""

import signal

signal.signal(signal.SIGINT, signal.default_int_handler)
