"""Classifiers that measure a representation, a file per family."""
