"""One array a layer: the cache, a baseline's vectors, and users' own arrays."""
