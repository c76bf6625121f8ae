"""The stand-in for a small CNN."""
