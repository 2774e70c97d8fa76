"""The linear probe, its solvers and its metrics."""
