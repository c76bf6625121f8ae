"""Questions become trials, and outcomes become tables."""
