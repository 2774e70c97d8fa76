"""A study: from its spec to a plan of jobs, and from their files to tables of results."""
