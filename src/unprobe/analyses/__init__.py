"""One package a question. Each has its own settings, jobs, tables and part of the report."""
