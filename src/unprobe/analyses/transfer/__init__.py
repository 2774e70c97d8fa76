"""Whether the probes hold on other sets."""
