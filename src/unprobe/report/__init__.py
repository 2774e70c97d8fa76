"""Drawing, wording and the page. What they say is up to each analysis."""
