import os
from argparse import ArgumentParser, Namespace

from mt_dist.cli import options
from mt_dist.config.serving import API_KEY_VARIABLE, ServingConfig
from mt_dist.config.validation import convert_fields
from mt_dist.errors import require_extra


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = f"If {API_KEY_VARIABLE} is set, a request must have its value as api_key."
    parser.add_argument(
        "models",
        nargs="+",
        metavar="[NAME=]MODEL",
        help=f"{options.MODEL_HELP}. Requests choose among the models of a language pair by name",
    )
    options.add_field_options(
        parser,
        ServingConfig,
        host="ADDRESS",
        port="N",
        allowed_hosts="NAME,...",
        cors_origins="ORIGIN,...",
        max_request_bytes="N",
        max_file_bytes="N",
        max_queue_characters="N",
        shutdown_timeout="SECONDS",
    )
    options.add_search_options(parser)
    options.add_text_options(parser)
    options.add_runtime_options(parser)


def run_command(arguments: Namespace) -> None:
    from mt_dist.console import log_to_console

    with require_extra("serve", "mt-dist serve"):
        from mt_dist.serving.server import serve_models

    values = {name: value for name, value in vars(arguments).items() if value is not None}
    log_to_console()
    serve_models(
        arguments.models,
        ServingConfig(**convert_fields(ServingConfig, values)),
        os.environ.get(API_KEY_VARIABLE),
        **options.get_translator_options(arguments),
    )
