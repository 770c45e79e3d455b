"""The regular expression for each kind of protected span. In an alternation, the order matters.

Every pattern is linear in time: it is possessive, and starts only where a run of its characters
starts.
"""

import re
from collections.abc import Iterable

from mt_dist.text.language_rules import NO_MATCH, LanguageRules
from mt_dist.text.pipeline.masking import MASKS

# For the `regex` module: a flag, a keycap, or pictographs with their modifiers and joiners.
EMOJI_PATTERN = (
    r"\p{Regional_Indicator}++|[\d#*]\ufe0f?\u20e3|(?:\p{Emoji}\ufe0f|(?![©®™])\p{ExtPict})"
    r"[\p{ExtPict}\p{Emoji_Modifier}\u200d\ufe0f\U000e0020-\U000e007f]*+"
)
_EMOTICON = r"(?<![^ ])[:;]-?[()DP](?![^ ])"  # ;-)
_HORIZONTAL_RULE = r"(?P<rule>[-=*_~!?#])(?P=rule){3,}+"  # ----
MARKUP_PATTERN = f"{_EMOTICON}|{_HORIZONTAL_RULE}"

_AT_WORD_START = rf"""(?<![^ (\[>=:;«“"'’~≈|*{MASKS}])"""
_URL_CHARACTER = rf"""[^\s<>"«»“”()\[\].,;:!?…'’*{MASKS}]"""
_URL_BRACKETS = rf"\([^\s()<>{MASKS}]*+\)|\[[^\s\[\]<>{MASKS}]*+\]"
_URL_TAIL = rf"(?:[.,;:!?'*]*+(?:{_URL_CHARACTER}|{_URL_BRACKETS}))"
# https://example.org/a?b, www.example.org
URL = rf"(?<![\w+.-])(?:[A-Za-z][A-Za-z\d+.-]*+://|(?i:www\.|mailto:)){_URL_TAIL}++"
_EMAIL_ADDRESS = r"[\w.%+-]++(?:['’][\w.%+-]++)?@[\w-]++(?:\.[\w-]++)++"  # o'brien@example.org
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_IPV4_ADDRESS = rf"(?<![\w.]){_OCTET}(?:\.{_OCTET}){{3}}(?![.,]?\d)"  # 192.168.100.200

# Any other suffix is more probably a word after a missing space, or an abbreviation such as p.ex.
_EXTENSION = (
    r"(?:[a-z][a-z\d]{2,3}|[A-Z][A-Z\d]{1,2}(?![. ]\w)|7z|3gp|co|gz|js|md|py|rs|sh|ts"
    r"|[sx]html|jsonl|ipynb|woff2|xliff|class|swift|scala|config|sqlite3?|parquet|properties)"
)
_SHORT_EXTENSION = r"(?:[a-z]{2}|[ch])"  # only after a stem of two characters or more
_DIRECTORIES = r"(?<![/\\])(?:[\w.-]++[/\\])++"
_FILE_OR_HOST_NAME = (  # a.txt, src/main.py, example.org/page
    rf"(?<![\w.-])(?:{_DIRECTORIES})??\w[\w-]*+(?:\.[\w-]++)*?"
    rf"\.(?:{_EXTENSION}|(?<=[\w-]{{2}}\.){_SHORT_EXTENSION})(?![\w-]|\.\w)(?:/{_URL_TAIL}*+)?"
)
_PATH_COMPONENT = r"[\w.-]*\w"
_PATH_ROOT = r"(?:[A-Z]:\\|~?/|\.\.?/)"
# /usr/bin, C:\Users\me, ../a/b
_NESTED_PATH = rf"(?<![\w/\\.~]){_PATH_ROOT}{_PATH_COMPONENT}(?:[/\\]++{_PATH_COMPONENT})++/?"
_DOTFILE = rf"(?<![^ (\[«“\"{MASKS}])\*?\.[a-z]\w++(?:[./-]\w++)*+"  # .gitignore, *.txt

_NO_BRACE = f"[^{{}}{MASKS}]"
BRACE_PLACEHOLDER = rf"[$%#]?\{{(?:{_NO_BRACE}|\{{{_NO_BRACE}*+\}})*+\}}"  # {a}, {{a}}, ${a}
_WINDOWS_VARIABLE = r"%[A-Za-z_]\w++%(?![%\w(.])"  # %date%, but not the start of %dh%dm
_PRINTF_OPTIONS = r"(?:\d++\$|\(\w++\))?[-+#0]?(?:\*|\d*+)(?:\.(?:\*|\d++))?"
_PRINTF_PLACEHOLDER = (  # %s, %1$s, %(name).2f, %%, and with a unit, %dmin
    rf"%%|(?<!\d)%{_PRINTF_OPTIONS}"
    r"(?:[hlz]{0,2}[a-zA-Z@](?![a-zA-Z])|(?<!\d %)[hlz]{0,2}[cdfgisux][^\W\d_]++)"
)
# %1%, %1, $HOME, [[name]]
_OTHER_PLACEHOLDER = rf"%\w++%|%\d++|\$[A-Za-z_]\w*+|\[\[[^\[\]{MASKS}]*+\]\]"
INLINE_CODE = rf"(?<!\w)`[^`{MASKS}]++`"  # `ls -l`
_MENTION_OR_HASHTAG = r"(?<!\w)[@#]\w++"  # @name, #topic
_COMMAND_OPTION = rf"{_AT_WORD_START}--[a-z][\w-]*+"  # --no-edit
_OPERATOR = r"(?<=\w )[&+=](?= [^\d])"  # a model knows these too little, and stops at them
IDENTIFIER = (  # letters with digits or underscores: A5-0317/2000, 0x1F, max_length, but not 10km
    r"(?<!\w)(?=[A-Za-z]++\d|[A-Z]++\(\d++\)|\d++/\d++\([A-Z]++\)|"
    r"\d++[A-Z]|\d++[a-z]++\d|[^\W_]*+_++[^\W_]|[A-Z]++-\d)"
    r"(?a:\w++(?:[-/.:][A-Z\d]\w*+|\([A-Z\d]++\))*+)"
)

COLON_TIME = r"(?<![\d:])[0-2]?\d:[0-5]\d(?![\d:])"  # 12:30
ROMAN_NUMERAL = r"(?<!\w)(?=[IVX]{2})X{0,3}(?:IX|IV|V?I{0,3})(?!\w)"  # XIV, but not the word I
# -250, +/-5, -$250, and "de - 250". After a digit or a letter, a dash is a hyphen.
_SIGN = r"(?:(?<![\w%)\]-])(?:\+/?[-−]|[-−–+±])|(?<=[^\W\d] )(?:\+/?[-−]|[-−+±]) )"
_TIMESTAMP = r"\d\d?:\d\d:\d\d[.,]\d++"  # 00:01:15,200
_GROUPED_NUMBER = r"\d{1,3}+(?:[ '’]\d{3}(?!\d))++(?:[.,]\d++)?"  # 2 536,5
TELEPHONE_NUMBER = (  # +33 1 23 45, 0 800 123, 514 555 1234
    r"(?:\+|(?=0))\d++(?: \d++){2,}+|\d{1,3}+(?: \d{3}(?!\d)){1,3}+ \d{4}(?!\d)"
)
_UNSPACED_NUMBER = r"\d++(?:[.,]\d++)*+"  # 2,536.5
NUMBER_PATTERN = (
    f"{_TIMESTAMP}|{TELEPHONE_NUMBER}|{_SIGN}?[$€£]?(?:{_GROUPED_NUMBER}|{_UNSPACED_NUMBER})"
)
_UNIT = (  # symbols that every language shares
    r"(?:[kcdmµn]?m[²³23]?|[kmµ]?g|[cdhm]?[lL]|[kM]?t|ha|[kMGT]?(?:Wh?|Hz|i?B|bit|bps)|[km]?V|mAh?"
    r"|[mµn]?s|min|h|dB|[hkM]?Pa|k?cal|[kM]?J|px|dpi|ppm|° ?[CF]|[kKM]?[€$£¥]|‰)"
    r"(?:/(?:[hslL]|min|k[gm]|m[²³23]?|ha))?"
)


def build_word_pattern(rules: LanguageRules) -> str:
    """Addresses, placeholders and codes."""
    # Without the elided article of l'admin@example.org.
    email_address = rf"(?<![\w.%+-])(?!(?i:{rules.elision_pattern})['’]){_EMAIL_ADDRESS}"
    after_version_word = "|".join(f"(?<=(?i:{word}) )" for word in rules.version_words) or NO_MATCH
    version = rf"(?=\d)(?:{after_version_word})\d++(?:\.\d++)++(?!\w)"
    # /tmp, ./run, but not in "€/kg" or "and /or"
    is_no_path = rf"\d|{format_alternatives(rules.conjunctions)}\b"
    top_level_path = rf"{_AT_WORD_START}{_PATH_ROOT}(?!{is_no_path}){_PATH_COMPONENT}/?"
    return "|".join(
        [
            *(URL, email_address, _IPV4_ADDRESS, _FILE_OR_HOST_NAME, version),
            *(_NESTED_PATH, top_level_path, _DOTFILE),
            *(BRACE_PLACEHOLDER, _WINDOWS_VARIABLE, _PRINTF_PLACEHOLDER, _OTHER_PLACEHOLDER),
            *(INLINE_CODE, _MENTION_OR_HASHTAG, _COMMAND_OPTION, _OPERATOR),
        ]
    )


def build_unit_pattern(rules: LanguageRules) -> str:
    """A unit symbol after a number. The "s" of "3 s'est" is none."""
    return rf"(?:{format_alternatives(rules.units)}|{_UNIT})(?![\w'’]|-[^\W\d])"


def format_alternatives(words: Iterable[str]) -> str:
    return f"(?:{'|'.join(map(re.escape, sorted(words))) or NO_MATCH})"
