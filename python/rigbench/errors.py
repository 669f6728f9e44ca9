"""Errors that are shown to people as a message, never as a traceback."""


class RigbenchError(Exception):
    """Something could not be done; the message says what, and how to fix it."""


class InputError(RigbenchError):
    """An argument, spec or file is wrong; the message names the file, the place and the fix."""
