"""Jobs: their keys, their files and the executors that run them."""
