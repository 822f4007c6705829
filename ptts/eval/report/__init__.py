"""Findings as a page, tables and figures."""
