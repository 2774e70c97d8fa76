import pytest

from unprobe import UnprobeWarning
from unprobe.corpus.pairs import read_pairs


def test_a_no_break_space_in_one_sentence_alone_is_warned_of_and_kept(tmp_path):
    rows = "good,bad\nIl court\xa0!,Il courent\xa0!\nA\xa0dog runs.,A dog run.\n"
    (path := tmp_path / "typed.csv").write_text(rows, encoding="utf-8")
    with pytest.warns(UnprobeWarning, match="line 3: only one sentence .* difference: 1"):
        assert read_pairs([str(path)], None, [])["typed"][1].good == "A\xa0dog runs."
