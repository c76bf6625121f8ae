"""Finds the transforms that change labels, from labelled images alone."""
