"""Rewrite a seeded fraction of the training pairs, to teach the model what `text/` gives it."""

import random
import re
import unicodedata
from collections import Counter

import numpy as np

from mt_dist.config import DataConfig
from mt_dist.data.filtering import FilterStatus
from mt_dist.text.special_tokens import PLACEHOLDERS
from mt_dist.text.subwords import SentencePieceTokenizer
from mt_dist.text.tokenizer import Tokenizers

SEED_COUNT = 2**32
STEM_LENGTH = 5
PLACEHOLDER_COUNTS = (1, 1, 2, 2, 3, 5)  # per pair, drawn uniformly
CASE_FLIP_RATE = 0.2  # per word
NAME_FRAGMENT_COUNTS, NAME_FRAGMENT_LENGTHS = (1, 3), (2, 4)  # inclusive ranges
ENCLOSURES = (  # for the source and for the target. The text pipeline spaces an opening mark.
    ('" {}"', '"{}"'),
    ("( {})", "({})"),
    ("[ {}]", "[{}]"),
    ('"{}"', '"{}"'),
    ("« {} »", '"{}"'),
    ("«{}»", '"{}"'),
    ("({})", "({})"),
)
MAX_PHRASE_WORDS = 8
FINAL_PUNCTUATION = ".! "
RESEGMENTED_WORD_RATE, SEGMENTATION_COUNT = 0.25, 4
CONSECUTIVE_KEYS = (
    "placeholder_rate",
    "name_noise_rate",
    "enclosure_rate",
    "phrase_rate",
    "segmentation_noise_rate",
    "mark_spacing_rate",
)
# A word vocabulary has no tokens for these.
SUBWORD_KEYS = {"placeholder_rate", "name_noise_rate", "segmentation_noise_rate"}

type Link = tuple[str, str]  # a source word and its translation

_OPENING_MARK = re.compile(r"""(?<![^ (\['])["'‘“«(\[](?=[^\W\d_])""")
_WORD = re.compile(r"\w+(?:-\w+|(?<=\d)[.,/]\d+)*")


def draw_pair_seeds(statuses: np.ndarray, config: DataConfig) -> np.ndarray:
    """A seed for each row. It depends neither on dropped rows nor on the number of processes."""
    retained = statuses == FilterStatus.RETAINED
    seeds = np.zeros(len(statuses), np.uint32)
    rng = np.random.default_rng([config.seed, SEED_COUNT])  # not the stream of the samples
    seeds[retained] = rng.integers(SEED_COUNT, size=np.count_nonzero(retained), dtype=np.uint32)
    return seeds


def augment_pair(
    source: str, target: str, seed: int, tokenizers: Tokenizers, config: DataConfig
) -> tuple[list[int], list[int]] | None:
    """The token ids to train on instead, or None if `seed` leaves this pair as it is."""
    name = _select_augmentation(seed / SEED_COUNT, config)
    if name is None:
        return None
    rng, tokenizer = random.Random(seed), tokenizers.source
    if name in REWRITES:
        if (rewritten := REWRITES[name](source, target, rng)) == (source, target):
            return None
        source, target = rewritten
    if name == "segmentation_noise_rate":
        assert isinstance(tokenizer, SentencePieceTokenizer)
        source_ids = sample_segmentation(source, tokenizer, rng)
    else:
        (source_ids,) = tokenizer.encode([source])
    pair = source_ids, tokenizers.target.encode([target])[0]
    return pair if all(0 < len(ids) <= config.max_length for ids in pair) else None


def _select_augmentation(position: float, config: DataConfig) -> str | None:
    """The key whose interval of [0, 1) contains `position`.

    Stored runs resume on the same pairs only if no interval moves, so a new key goes last.
    """
    has_subwords = config.tokenizer == "subwords"
    if position >= 1 - config.case_noise_rate:
        return "case_noise_rate"
    for name in CONSECUTIVE_KEYS:
        position -= getattr(config, name)
        if position < 0:
            return name if has_subwords or name not in SUBWORD_KEYS else None
    return None


def insert_placeholders(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Replace names, numbers and cognates by the same placeholder on both sides."""
    links = _align_by_spelling(source, target)
    count = min(len(links), rng.choice(PLACEHOLDER_COUNTS))
    chosen = zip(rng.sample(links, count), rng.sample(PLACEHOLDERS, count), strict=True)
    return _replace_links(source, target, {link: (x, x) for link, x in chosen})


def replace_names(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Give each name a spelling that the model has never seen, so that it learns to copy."""
    letters = "".join(filter(str.isalpha, source + target)).lower()

    def draw_name() -> str:
        starts = (rng.randrange(len(letters)) for _ in range(rng.randint(*NAME_FRAGMENT_COUNTS)))
        return "".join(letters[x : x + rng.randint(*NAME_FRAGMENT_LENGTHS)] for x in starts).title()

    links = [(a, b) for a, b in _align_by_spelling(source, target) if a == b and a.istitle()]
    # The first word of a sentence is capitalized whether or not it is a name.
    names = {link: draw_name() for link in links if not source.startswith(link[0])}
    return _replace_links(source, target, {link: (x, x) for link, x in names.items()})


def enclose_word(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Put the same quotes or brackets around one word and its translation."""
    links = _align_by_spelling(source, target)
    if not links:
        return source, target
    link, templates = rng.choice(links), rng.choice(ENCLOSURES)
    enclosed = templates[0].format(link[0]), templates[1].format(link[1])
    return _replace_links(source, target, {link: enclosed})


def space_opening_marks(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Put a space after each opening quote or bracket, as the text pipeline does in a source.

    Without the space, the next word lacks its usual pieces, and a model has to spell it out.
    """
    spaced_source, mark_count = _OPENING_MARK.subn(r"\g<0> ", source)
    return spaced_source, _OPENING_MARK.sub(r"\g<0> ", target) if mark_count else target


def remove_final_punctuation(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Turn a short sentence into a phrase, as in a title, a label or a table cell."""
    if source.count(" ") >= MAX_PHRASE_WORDS:
        return source, target
    return source.rstrip(FINAL_PUNCTUATION), target.rstrip(FINAL_PUNCTUATION)


def sample_segmentation(
    source: str, tokenizer: SentencePieceTokenizer, rng: random.Random
) -> list[int]:
    """Token ids that decode to `source`, with less probable pieces for some of its words."""
    ids = []
    for word in source.split(" "):
        if rng.random() < RESEGMENTED_WORD_RATE:
            ids += rng.choice(tokenizer.list_segmentations(word, SEGMENTATION_COUNT))
        else:
            ids += tokenizer.encode([word])[0]
    return ids


def add_case_noise(source: str, target: str, rng: random.Random) -> tuple[str, str]:
    """Imitate lower-case typing, or the errors of truecasing: a wrong case of initial letters."""
    if rng.random() < 0.5:
        return source.lower(), target

    def flip_initial(word: re.Match[str]) -> str:
        return word[0][0].swapcase() + word[0][1:] if rng.random() < CASE_FLIP_RATE else word[0]

    return _WORD.sub(flip_initial, source), target


REWRITES = {
    "placeholder_rate": insert_placeholders,
    "name_noise_rate": replace_names,
    "enclosure_rate": enclose_word,
    "phrase_rate": remove_final_punctuation,
    "mark_spacing_rate": space_opening_marks,
    "case_noise_rate": add_case_noise,
}


def _align_by_spelling(source: str, target: str) -> list[Link]:
    source_words, target_words = _index_by_stem(source), _index_by_stem(target)
    return [(x, target_words[stem]) for stem, x in source_words.items() if stem in target_words]


def _replace_links(source: str, target: str, replacements: dict[Link, Link]) -> tuple[str, str]:
    def replace_words(text: str, side: int) -> str:
        words = {old[side]: new[side] for old, new in replacements.items()}
        return _WORD.sub(lambda word: words.get(word[0], word[0]), text)

    return replace_words(source, 0), replace_words(target, 1)


def _index_by_stem(text: str) -> dict[str, str]:
    """The words that can be aligned by spelling, because no other word of `text` has their stem."""
    words = [w for w in _WORD.findall(text) if len(w) >= STEM_LENGTH or w.isdigit() or w.isupper()]
    stems = [_get_stem(word) for word in words]
    counts = Counter(stems)
    return {stem: word for stem, word in zip(stems, words, strict=True) if counts[stem] == 1}


def _get_stem(word: str) -> str:
    if not word.isalpha():
        return word
    letters = unicodedata.normalize("NFD", word.casefold())
    return "".join(filter(str.isalpha, letters))[:STEM_LENGTH]  # without accents
