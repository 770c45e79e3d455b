"""The language codes that documents declare."""

from mt_dist.text.languages import get_script, parse_language


def is_same_language(first_code: str, second_code: str) -> bool:
    """Whether two codes have the same language and script, in any region."""
    first, second = parse_language(first_code), parse_language(second_code)
    if first is None or second is None:
        return first_code.casefold() == second_code.casefold()
    return first.language == second.language and get_script(first_code) == get_script(second_code)


def format_language_tag(code: str) -> str:
    """The BCP 47 form of a model's language code: `pt-BR` for `pt_BR`."""
    return str(parse_language(code) or "und")
