"""Finds the images that show one subject."""
