"""One file for each kind of probe, and the solver of the linear one."""
