"""A classifier's accuracy and its gaps between groups, before and after erasing those groups."""
