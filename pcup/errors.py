"""The error and the warning that pcup raises on purpose. The command line prints each as one line."""


class PcupError(Exception):
    """Bad input, a bad option or a missing resource. The message names the file, if any, and the cause."""


class PcupWarning(UserWarning):
    """Something that the user should know about a result that is still sound."""
