"""What a word is, in any script."""

import regex

UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
"""A character of a script that writes no spaces between its words."""

_LETTER = rf"[\p{{L}}\p{{N}}\p{{M}}_\u200c\u200d--{UNSPACED}]"
"""Python's own `\\w` leaves out combining marks, such as Hindi's vowel signs, and joiners, which Persian has."""

WORD = regex.compile(rf"{_LETTER}+|\S\p{{M}}*", regex.VERSION1)
"""A run of letters and digits. Each punctuation mark, and each character of an unspaced script, stands alone."""
