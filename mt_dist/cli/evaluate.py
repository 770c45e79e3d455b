from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config.evaluation import EvaluationJob
from mt_dist.errors import CheckFailedError, InputError


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("models", nargs="*", metavar="MODEL", help=f"{options.MODEL_HELP}; or a hypothesis file")
    add("--job", metavar="FILE", help="a YAML file with these options as keys; flags override it")
    add("--source", metavar="FILE")
    add("--reference", action="append", metavar="FILE", help="repeat it for several references")
    add("--test-set", action="append", metavar="CORPUS|RUN|sacrebleu:NAME", help="may be repeated")
    add("--columns", metavar="2,1", help="a table's source and target columns, by name or number")
    add("--part", metavar="I/N", help="compute and cache only shard I of N, with no reports")
    options.add_search_options(parser)
    options.add_field_options(
        parser,
        EvaluationJob,
        raw=None,
        languages="fr-en",
        encoding="NAME",
        tokenize="NAME",
        lowercase=None,
        ter=None,
        tutorial_score=None,
        confidence=None,
        baseline="MODEL",
        min_bleu="B",
        max_drop="B",
        json="FILE",
        csv="FILE",
        html="FILE",
        cache_dir="DIR",
    )
    options.add_runtime_options(parser)


def run_command(arguments: Namespace) -> None:
    from mt_dist.api import evaluate_models
    from mt_dist.evaluation.reports.tables import format_text

    values = {name: value for name, value in vars(arguments).items() if value not in (None, [])}
    test_sets = values.pop("test_set", [])
    if "source" in values or "reference" in values:
        files = {"source": values.pop("source", None), "references": values.pop("reference", None)}
        test_sets = [files, *test_sets]
    job_file, part = values.pop("job", None), values.pop("part", None)

    result = evaluate_models(test_sets=test_sets, overrides=values, job_file=job_file, part=part)
    if result.scores:
        print(format_text(result.scores))
    if result.failures:
        errors = dict.fromkeys(f"{failure.model}: {failure.error}" for failure in result.failures)
        raise InputError("\n".join([*errors, *result.failed_gates]))
    if result.failed_gates:
        raise CheckFailedError("\n".join(result.failed_gates))
