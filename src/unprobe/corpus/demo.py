"""A generated corpus, so that a first run needs nothing but a model. It is no evidence about English.

Sentences are drawn from phrase rules whose leaves carry CCG categories that combine to S by application alone.
The semantic tags borrow the names of the Universal Semantic Tags, and are model-labelled like the rest.
"""

import random

from unprobe.corpus.corpus import Corpus, assemble
from unprobe.corpus.part import Part, joined

_WORDS = 11_000
_LONGEST = 14

_VERB = r"S\NP"
_TRANSITIVE = r"(S\NP)/NP"
_AUXILIARY = r"(S\NP)/(S\NP)"
_ADVERB = r"(S\NP)\(S\NP)"
_ADJECTIVE = "N/N"

# word class: (CCG category, semantic tag, words). Many words are in several classes.
_LEXICON = {
    "the": ("NP/N", "DEF", "the"),
    "some": ("NP/N", "DIS", "one some another"),
    "every": ("NP/N", "AND", "every each"),
    "no": ("NP/N", "NOT", "no neither"),
    "her": ("NP/N", "HAS", "her his my our their"),
    "that": ("NP/N", "DST", "that"),
    "thing": ("N", "CON", "book watch light train ring plant boat letter map duck stone kettle lamp orange can saw"),
    "place": ("N", "CON", "park garden harbour market kitchen station forest library bridge school"),
    "role": ("N", "ROL", "cook guard judge doctor pilot nurse teacher farmer painter sailor guide coach"),
    "name": ("NP", "PER", "Anna Omar Mei Ravi Lucia Tomas Grace Mark Rose Will Bill Jordan Sydney"),
    "city": ("NP", "GPE", "Paris Lagos Oslo Lima Kyoto Cairo Jordan Sydney"),
    "she": ("NP", "PRO", "she he"),
    "him": ("NP", "PRO", "him her them us it"),
    "someone": ("NP", "DIS", "someone somebody"),
    "everyone": ("NP", "AND", "everyone everybody"),
    "nobody": ("NP", "NOT", "nobody"),
    "quality": (_ADJECTIVE, "IST", "old quiet small clever tired heavy kind light fast calm clean late"),
    "colour": (_ADJECTIVE, "COL", "red green blue orange grey white"),
    "material": (_ADJECTIVE, "CON", "stone paper glass toy garden kitchen"),
    "very": ("(N/N)/(N/N)", "INT", "very rather really pretty"),
    "slept": (_VERB, "EPS", "slept waited laughed left sang cooked watched moved smiled returned"),
    "sleeps": (_VERB, "ENS", "sleeps waits laughs leaves sings cooks watches moves trains returns"),
    "sleep": (_VERB, "EXS", "sleep wait laugh leave sing cook watch move train duck"),
    "saw": (_TRANSITIVE, "EPS", "saw found left watched moved followed painted guarded liked returned"),
    "sees": (_TRANSITIVE, "ENS", "sees finds leaves watches moves follows paints guards likes needs"),
    "see": (_TRANSITIVE, "EXS", "see find watch guard judge guide book light ring mark clean plant park"),
    "gave": (r"((S\NP)/NP)/NP", "EPS", "gave sent showed left found sold"),
    "gives": (r"((S\NP)/NP)/NP", "ENS", "gives sends shows leaves finds sells"),
    "said": (r"(S\NP)/S[em]", "EPS", "said knew saw hoped found"),
    "says": (r"(S\NP)/S[em]", "ENS", "says knows sees hopes finds"),
    "went": (r"(S\NP)/PP", "EPS", "went walked moved returned sailed"),
    "goes": (r"(S\NP)/PP", "ENS", "goes walks moves returns sails"),
    "is": (r"(S\NP)/(N/N)", "NOW", "is"),
    "was": (r"(S\NP)/(N/N)", "PST", "was"),
    "will": (_AUXILIARY, "FUT", "will"),
    "can": (_AUXILIARY, "POS", "can may might"),
    "does": (_AUXILIARY, "NOW", "does"),
    "did": (_AUXILIARY, "PST", "did"),
    "not": (_AUXILIARY, "NOT", "not"),
    "slowly": (_ADVERB, "IST", "slowly quietly happily fast late well"),
    "there": (_ADVERB, "DST", "there"),
    "to": ("PP/NP", "REL", "to from into past"),
    "in": (r"((S\NP)\(S\NP))/NP", "REL", "in near outside"),
    "from": (r"(NP\NP)/NP", "REL", "from in near"),
    "and": (r"(NP\NP)/NP", "AND", "and"),
    "or": (r"(NP\NP)/NP", "DIS", "or"),
    "who": (r"(NP\NP)/(S\NP)", "AND", "who that"),
    "complementiser": ("S[em]/S", "NIL", "that"),
    "and-then": (r"(S\S)/S", "AND", "and"),
    "because": (r"(S\S)/S", "REL", "because while"),
    "maybe": ("S/S", "POS", "maybe perhaps"),
    "stop": (r"S\S", "NIL", "."),
}

# phrase: {expansion: weight}
_RULES = {
    "SENTENCE": {
        "CLAUSE stop": 16,
        "maybe CLAUSE stop": 1,
        "CLAUSE and-then CLAUSE stop": 2,
        "CLAUSE because CLAUSE stop": 2,
    },
    "CLAUSE": {"SUBJECT PREDICATE": 1},
    "SUBJECT": {"PERSON": 12, "she": 4, "someone": 1, "everyone": 1, "nobody": 1, "the role who ACTION": 2},
    "PERSON": {"name": 5, "DETERMINER role": 5, "DETERMINER QUALITY role": 2, "the role from PLACE": 1},
    "OBJECT": {"THING": 9, "PERSON": 3, "him": 3, "THING and THING": 1, "THING or THING": 1},
    "THING": {"DETERMINER thing": 5, "DETERMINER colour thing": 2, "DETERMINER material thing": 1},
    "PLACE": {"city": 1, "the place": 1},
    "DETERMINER": {"the": 6, "some": 2, "every": 2, "no": 1, "her": 3, "that": 1},
    "QUALITY": {"quality": 3, "very quality": 1},
    "PREDICATE": {
        "ACTION": 12,
        "ACTION slowly": 3,
        "ACTION there": 1,
        "ACTION in PLACE": 3,
        "AUXILIARY BARE": 7,
        "is QUALITY": 2,
        "was QUALITY": 2,
        "said complementiser CLAUSE": 1,
        "says complementiser CLAUSE": 1,
    },
    "ACTION": {
        **{"slept": 2, "saw OBJECT": 4, "gave him THING": 1, "went to PLACE": 1},
        **{"sleeps": 2, "sees OBJECT": 4, "gives name THING": 1, "goes to PLACE": 1},
    },
    "AUXILIARY": {"will": 2, "can": 2, "will not": 1, "does not": 1, "did not": 1},
    "BARE": {"sleep": 1, "see OBJECT": 2},
}


def demo_corpus(group_copies: bool = True) -> Corpus:
    """About 11,000 generated words with `ccg` and `sem` tags, in sentences that are all different."""
    generator = random.Random(0)
    note = "The demo corpus is synthetic, and no evidence about English."
    part = Part("demo", ("ccg", "sem"), notes=[note], is_synthetic=True)
    seen: set[tuple[str, ...]] = set()
    total = 0
    while total < _WORDS:
        words, ccg, sem = zip(*_expand("SENTENCE", generator), strict=True)
        words = (words[0].capitalize(), *words[1:])
        if len(words) <= _LONGEST and words not in seen:
            seen.add(words)
            total += len(words)
            part.add("demo", words, {"ccg": ccg, "sem": sem})
    return assemble("demo", joined([(None, part)]), group_copies=group_copies)


def _expand(symbol: str, generator: random.Random) -> list[tuple[str, str, str]]:
    if symbol in _LEXICON:
        ccg, sem, words = _LEXICON[symbol]
        return [(generator.choices(words.split())[0], ccg, sem)]
    (expansion,) = generator.choices(list(_RULES[symbol]), list(_RULES[symbol].values()))
    return [leaf for child in expansion.split() for leaf in _expand(child, generator)]
