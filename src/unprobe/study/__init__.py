"""A study: its settings, its folder, running it and opening it again."""
