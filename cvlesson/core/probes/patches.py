"""The stand-in for a small CNN."""

from cvlesson.core.probes.regression import kernel
from cvlesson.core.registry import probe


@probe()
def conv(train, queries):
    """temp"""
    return kernel(train, queries)
