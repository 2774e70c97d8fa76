"""Maps of states: `Projection`, and what any other must offer."""
