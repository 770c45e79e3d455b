"""Split Tatoeba's pairs into `test` and a shuffled `train` that shares no sentence with it."""

import argparse
import lzma
import random
from pathlib import Path

TEST_PAIR_COUNT = 2000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="an .xz file with the columns en and fr")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()

    with lzma.open(arguments.table, "rt", encoding="utf-8") as table:
        pairs = [line.rstrip("\n").split("\t") for line in table][1:]
    random.Random(1).shuffle(pairs)
    test = pairs[:TEST_PAIR_COUNT]
    # A sentence often has several translations, each of which would leak it.
    test_sentences = {sentence for pair in test for sentence in pair}
    train = [pair for pair in pairs if test_sentences.isdisjoint(pair)]

    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name, split in ("train", train), ("test", test):
        for column, language in enumerate(["en", "fr"]):
            text = "".join(f"{pair[column]}\n" for pair in split)
            (arguments.output_directory / f"{name}.{language}").write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
