"""Findings and results become sentences, tables and figures."""
