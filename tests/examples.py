"""Running the manual's programs, with the real models. A few demo sentences stand in for the paper's corpus."""

from unprobe.corpus.demo import demo_corpus


def run_program(source, name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    (corpus := folder / "data" / "paper-gold").mkdir(parents=True)
    demo = demo_corpus()
    for split, count in (("train", 40), ("dev", 10), ("test", 10)):
        tags = zip(demo.labels("sem", split), demo.labels("ccg", split), strict=True)
        blocks = ["".join("\t".join([w, *next(tags)]) + "\n" for w in words) for words in demo.sentences(split)[:count]]
        (corpus / f"{split}.tsv").write_text("word\tsem\tccg\n" + "\n".join(blocks))
    exec(compile(source, name, "exec"), {})
