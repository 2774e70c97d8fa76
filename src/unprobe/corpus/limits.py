"""Limits, far above real use, that turn a wrong file into a quick refusal."""

LINE_CHARACTERS = 10_000_000
SENTENCE_WORDS = 100_000
BLANK_LINES = 2_000_000  # in a row
CLASSES = 10_000
UNPACKED_BYTES = 2**30  # a corpus is held in memory
STREAMED_CHARACTERS = 2**36  # `read_lines` holds one line at a time
