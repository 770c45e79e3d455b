"""Split French gettext catalogs into `test` and a shuffled `train`, with no message in both."""

import argparse
import random
import re
from collections.abc import Iterator
from pathlib import Path

import polib

TEST_PAIR_COUNT = 1000
MIN_WORD_COUNT = 4  # BLEU counts 4-grams
MNEMONIC = re.compile("[~_]")  # marks a menu item's access key


def read_messages(directory: Path) -> Iterator[tuple[str, str]]:
    """The French and the English text of each translated message of one line."""
    for path in sorted(directory.glob("**/fr/LC_MESSAGES/*.mo")):
        for entry in polib.mofile(str(path)):
            french, english = entry.msgstr.strip(), entry.msgid.strip()
            is_one_line = len(f"{french} {english}".splitlines()) == 1
            is_text = len(english.split()) >= MIN_WORD_COUNT and not MNEMONIC.search(english)
            if french and french != english and is_one_line and is_text:
                yield french, english


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path, help="the directory of an extracted package")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()

    pairs, seen_keys = [], set()
    for pair in read_messages(arguments.package):
        # A message often recurs with other case or punctuation, which would leak it.
        keys = {re.sub(r"\W", "", text).casefold() for text in pair}
        if seen_keys.isdisjoint(keys):
            pairs.append(pair)
        seen_keys |= keys
    random.Random(1).shuffle(pairs)

    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name, split in ("test", pairs[:TEST_PAIR_COUNT]), ("train", pairs[TEST_PAIR_COUNT:]):
        for language, lines in zip(["fr", "en"], zip(*split, strict=True), strict=True):
            path = arguments.output_directory / f"{name}.{language}"
            path.write_text("\n".join(lines) + "\n", encoding="utf-8")
        print(f"{name}: {len(split):,} pairs")


if __name__ == "__main__":
    main()
