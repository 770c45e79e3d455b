"""A synthetic French-English corpus from a small grammar, so that the demo needs no download.

The grammar includes what word-by-word translation misses: gender and number agreement, elision
("l'avocat", "n'aime"), adjectives after the noun, and object pronouns before the verb.
"""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from mt_dist.data.readers.corpus import Corpus, ReadOptions
from mt_dist.errors import InputError
from mt_dist.text.tables import Row

PAIR_COUNT = 20_000

# French, whether it is feminine, English
PEOPLE = [
    ("ministre", False, "minister"),
    ("avocat", False, "lawyer"),
    ("étudiante", True, "student"),
    ("voisine", True, "neighbour"),
    ("ingénieur", False, "engineer"),
    ("boulangère", True, "baker"),
    ("musicien", False, "musician"),
    ("infirmière", True, "nurse"),
]
THINGS = [
    ("rapport", False, "report"),
    ("lettre", True, "letter"),
    ("maison", True, "house"),
    ("arbre", False, "tree"),
    ("orange", True, "orange"),
    ("livre", False, "book"),
    ("voiture", True, "car"),
    ("école", True, "school"),
    ("jardin", False, "garden"),
    ("parapluie", False, "umbrella"),
]
# masculine, feminine, English
ADJECTIVES_BEFORE = [("petit", "petite", "small"), ("joli", "jolie", "pretty")]
ADJECTIVES_AFTER = [
    ("vert", "verte", "green"),
    ("italien", "italienne", "Italian"),
    ("important", "importante", "important"),
    ("célèbre", "célèbre", "famous"),
    ("étrange", "étrange", "strange"),
    ("européen", "européenne", "European"),
]
# French third person singular, English infinitive
VERBS = [
    ("aime", "like"),
    ("regarde", "observe"),
    ("cherche", "seek"),
    ("dessine", "draw"),
    ("oublie", "forget"),
    ("trouve", "find"),
    ("examine", "examine"),
    ("admire", "admire"),
]
TIMES = [("aujourd'hui", "today"), ("ce soir", "this evening"), ("le lundi", "on Mondays")]
CONJUNCTIONS = [("et", "and"), ("mais", "but"), ("parce que", "because")]

Phrase = tuple[str, str]  # French, English


def generate_corpus(options: ReadOptions) -> Corpus:
    if {options.source, options.target} != {"fr", "en"}:
        raise InputError("the synthetic corpus has only fr and en")

    def read_rows() -> Iterator[Row]:
        rng = random.Random(0)
        for number in range(1, PAIR_COUNT + 1):
            texts = dict(zip(("fr", "en"), generate_pair(rng), strict=True))
            yield number, texts[options.source], texts[options.target]

    return Corpus.from_files("synthetic (generated from a grammar)", [Path(__file__)], read_rows)


def generate_pair(rng: random.Random) -> Phrase:
    french, english = _generate_clause(rng)
    if rng.random() < 0.3:
        conjunction, second = rng.choice(CONJUNCTIONS), _generate_clause(rng)
        french, english = (
            f"{french} {conjunction[0]} {second[0]}",
            f"{english} {conjunction[1]} {second[1]}",
        )
    if rng.random() < 0.25:
        time = rng.choice(TIMES)
        french, english = f"{time[0]}, {french}", f"{time[1]}, {english}"
    french = re.sub(r"\b(l|n|qu)[ea] (?=[aeiouéè])", r"\1'", french)
    english = re.sub(r"\ba (?=[aeiouI])", "an ", english)
    return f"{french[0].upper()}{french[1:]}.", f"{english[0].upper()}{english[1:]}."


def _generate_clause(rng: random.Random) -> Phrase:
    plural, negated = rng.random() < 0.4, rng.random() < 0.3
    subject = _generate_noun_phrase(rng, PEOPLE, plural)
    verb, english_verb = rng.choice(VERBS)
    verb += "nt" * plural
    if rng.random() < 0.2:
        pronoun, english_object = rng.choice([("le", "it"), ("la", "it"), ("les", "them")])
        verb, french_object = f"{pronoun} {verb}", ""
    else:
        french_object, english_object = _generate_noun_phrase(
            rng, THINGS + PEOPLE, rng.random() < 0.4
        )
    if negated:
        verb, english_verb = f"ne {verb} pas", f"{'do' if plural else 'does'} not {english_verb}"
    elif not plural:
        english_verb += "s"
    return (
        f"{subject[0]} {verb} {french_object}".strip(),
        f"{subject[1]} {english_verb} {english_object}",
    )


def _generate_noun_phrase(
    rng: random.Random, nouns: list[tuple[str, bool, str]], plural: bool
) -> Phrase:
    noun, feminine, english_noun = rng.choice(nouns)
    if plural:
        article = rng.choice([("les", "the"), ("ces", "these"), ("deux", "two")])
    else:
        article = rng.choice([(("le", "la")[feminine], "the"), (("un", "une")[feminine], "a")])
    before = rng.sample(ADJECTIVES_BEFORE, rng.random() < 0.25)
    after = rng.sample(ADJECTIVES_AFTER, rng.random() < 0.4)
    french = [*(a[feminine] for a in before), noun, *(a[feminine] for a in after)]
    english = [*(adjective[2] for adjective in before + after), english_noun + "s" * plural]
    return (
        " ".join([article[0], *(word + "s" * plural for word in french)]),
        " ".join([article[1], *english]),
    )
