"""Whole studies of cases whose answer is known, which count how often each verdict is wrong."""
