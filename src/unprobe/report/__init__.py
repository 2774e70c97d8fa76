"""Tables, figures and one HTML page, drawn from a run folder's result files."""
