"""The engine. An analysis names cells, `measure` gives their results, and `compare` sets them beside their nulls."""
