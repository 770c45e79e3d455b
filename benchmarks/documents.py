"""Documents: whether real ones keep their structure, and their BLEU, speed and memory.

Times are processor time on one thread.
"""

import json
import re
import subprocess
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from itertools import batched, cycle, islice, product
from pathlib import Path

import polib

from benchmarks.document_samples import create_document, read_sentences
from benchmarks.document_structure import read_html_structure
from benchmarks.measure import MT_DIST, create_parser, get_cpu_name, measure_command, print_table
from mt_dist import Translator
from mt_dist.documents import translate_document
from mt_dist.evaluation.metrics import compute_corpus_bleu
from mt_dist.text.lines import read_lines
from mt_dist.text.units import TextUnit

USUAL_PARAGRAPH_COUNT = 500  # about 25 pages
SENTENCES_PER_DOCUMENT = 500  # the formats alternate, so that a change of load affects all
WRAPPINGS = {
    "HTML": ("html", False),
    "Markdown": ("markdown", False),
    "SubRip": ("srt", False),
    "HTML, a bold word in each": ("html", True),
}
C_CONVERSION = re.compile(
    r"%%|%(\d+\$)?[-+#0 ']*(?:\d+|\*(?:\d+\$)?)?(?:\.(?:\*(?:\d+\$)?|\d+))?"
    r"(?:<\w+>|[hlLjzt]*[a-zA-Z])|%"
)


def check_pages(translator: Translator, directory: Path) -> list[object]:
    paths = [path for path in sorted(directory.rglob("*.html")) if not path.is_symlink()]
    intact_count = 0
    for path in paths:
        output = translator.translate_document(source := path.read_bytes(), "html")
        is_intact = read_html_structure(output.decode()) == read_html_structure(source.decode())
        intact_count += is_intact and output != source
    return ["HTML pages with the same elements, attributes and code", intact_count, len(paths)]


def list_arguments(message: str) -> list[str]:
    """The conversions in the order in which they consume arguments, and any stray `%`."""
    matches = [match for match in C_CONVERSION.finditer(message) if match[0] != "%%"]
    return [match[0] for match in sorted(matches, key=lambda match: match[1] or "")]


def is_c_format(text: str, original: str) -> bool:
    """A compiled catalog has no flags, but a format has the conversions of its English original."""
    first, second = (sorted(x[-1] for x in list_arguments(y)) for y in (text, original))
    return bool(first) and first == second and "%" not in first


def check_catalog(translator: Translator, path: Path) -> list[list[object]]:
    """The French translations of a compiled catalog become the sources of a PO and a JSON file."""
    originals = {
        text: entry.msgid_plural if index > 1 else entry.msgid
        for entry in polib.mofile(str(path))
        for index, text in enumerate([entry.msgstr, *entry.msgstr_plural.values()])
        if text
    }
    sources = list(originals)
    is_format = [is_c_format(text, original) for text, original in originals.items()]

    def count_intact(outputs: list[str]) -> int:
        return sum(
            bool(output)
            and output.count("\n") == source.count("\n")
            and (not has_arguments or list_arguments(output) == list_arguments(source))
            for source, output, has_arguments in zip(sources, outputs, is_format, strict=True)
        )

    catalog = polib.POFile()
    for text, has_arguments in zip(sources, is_format, strict=True):
        catalog.append(polib.POEntry(msgid=text, flags=["c-format"] * has_arguments))
    po_output = translator.translate_document(str(catalog), "po")
    locale = json.loads(translator.translate_document(create_document("json", sources), "json"))
    msgfmt = ["msgfmt", "--check", "--use-fuzzy", "-o", "-", "-"]
    status = subprocess.run(msgfmt, input=po_output.encode(), capture_output=True).returncode
    po_count = count_intact([entry.msgstr for entry in polib.pofile(po_output)])
    suffix = f"with the same arguments and lines ({sum(is_format):,} have arguments)"
    return [
        [f"PO messages {suffix}", po_count, len(sources)],
        [f"JSON messages {suffix}", count_intact(list(locale.values())), len(sources)],
        ["PO files that `msgfmt --check --use-fuzzy` accepts", int(status == 0), 1],
    ]


def measure_call[Result](function: Callable[[], Result]) -> tuple[Result, float]:
    start = time.process_time()
    return function(), time.process_time() - start


def translate_wrapped(
    translator: Translator, name: str, lines: list[str]
) -> tuple[list[str], float]:
    """The translations, and the seconds that they took."""
    if name not in WRAPPINGS:
        return measure_call(partial(translator.translate, lines))
    format_name, has_emphasis = WRAPPINGS[name]
    content = create_document(format_name, lines, has_emphasis)
    output, seconds = measure_call(partial(translator.translate_document, content, format_name))
    return read_sentences(format_name, output, lines), seconds


def compare_with_lines(translator: Translator, sources: list[str], references: list[str]) -> None:
    names = ["Plain lines", *WRAPPINGS]
    for name in names:  # the first call imports the parser
        translate_wrapped(translator, name, sources[:8])
    outputs: dict[str, list[str]] = {name: [] for name in names}
    seconds = dict.fromkeys(names, 0.0)
    for lines, name in product(batched(sources, SENTENCES_PER_DOCUMENT), names):
        translations, elapsed = translate_wrapped(translator, name, list(lines))
        outputs[name] += translations
        seconds[name] += elapsed
    rows = []
    for name in names:
        bleu = compute_corpus_bleu(
            outputs[name], references, translator.backend.languages[1], False
        )
        rate, speed = len(sources) / seconds[name], seconds[names[0]] / seconds[name]
        rows.append([name, f"{bleu.score:.2f}", f"{rate:,.0f}", f"{speed:.0%}"])
    print_table([f"{len(sources):,} sentences as", "BLEU", "Sentences/s", "Speed"], rows)


def convert_to_upper_case(units: list[TextUnit]) -> list[TextUnit]:
    return [unit._replace(text=unit.text.upper()) for unit in units]


def measure_scaling(model: str, sources: list[str], work_directory: Path) -> None:
    """Each adapter without a model, and then the whole command."""
    counts = USUAL_PARAGRAPH_COUNT, 10 * USUAL_PARAGRAPH_COUNT
    samples = [list(islice(cycle(sources), count)) for count in counts]
    rows = []
    for format_name in "html", "markdown", "srt", "po", "json", "xliff", "docx":
        seconds, megabytes = [], []
        for lines in samples:
            content = create_document(format_name, lines)
            job = partial(translate_document, content, format_name, None, convert_to_upper_case)
            seconds.append(min(measure_call(job)[1] for _ in range(2)))
            tracemalloc.start()
            job()
            megabytes.append(tracemalloc.get_traced_memory()[1] / 1e6)
            tracemalloc.stop()
        rows.append([f"`{format_name}` adapter (Python heap)", *seconds, *megabytes])

    work_directory.mkdir(parents=True, exist_ok=True)
    path, runs = work_directory / "sentences.html", []
    for lines in samples:
        path.write_bytes(create_document("html", lines))
        runs.append(measure_command([*MT_DIST, "translate", model, "-i", path], cores=1))
    rows.append(
        ["The command on HTML", *(x.core_seconds for x in runs), *(x.peak_mb for x in runs)]
    )
    print_table(
        ["Paragraphs", *(f"{unit}, {count:,}" for unit in ("Seconds", "MB") for count in counts)],
        [[name, *(f"{value:.2f}" for value in values)] for name, *values in rows],
    )


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--model", default="europarl-fr-en")
    parser.add_argument("--pages", type=Path, help="a directory of HTML pages")
    parser.add_argument("--catalog", type=Path, help="a compiled message catalog (.mo)")
    parser.add_argument("--test-set", metavar="PREFIX", help="for BLEU and speed")
    parser.add_argument("--scaling", type=Path, metavar="FILE", help="sentences to repeat")
    arguments = parser.parse_args()
    translator = Translator(arguments.model, threads=1)
    print(get_cpu_name())

    rows = [check_pages(translator, arguments.pages)] if arguments.pages else []
    rows += check_catalog(translator, arguments.catalog) if arguments.catalog else []
    if rows:
        print_table(["Real documents", "Passed", "Total"], rows)
    if arguments.test_set:
        paths = [Path(f"{arguments.test_set}.{code}") for code in translator.backend.languages]
        compare_with_lines(translator, *(list(read_lines(path)) for path in paths))
    if arguments.scaling:
        measure_scaling(arguments.model, list(read_lines(arguments.scaling)), arguments.work)


if __name__ == "__main__":
    main()
