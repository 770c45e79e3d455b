"""The bodies of the API, which extend those of LibreTranslate and generate the OpenAPI schema."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

AUTO = "auto"
MAX_GLOSSARY_TERMS = 1000
MAX_TERM_CHARACTERS = 200

_LanguageCode = Annotated[str, Meta(min_length=1, max_length=64)]
_Term = Annotated[str, Meta(max_length=MAX_TERM_CHARACTERS)]
_Texts = Annotated[str | list[str], Meta(description="A text, or a list of texts.")]


class NamedFile(Struct):
    name: str
    content: bytes


class ApiRequest(Struct, kw_only=True):
    api_key: str | None = None


class DetectRequest(ApiRequest):
    q: _Texts


class ModelRequest(ApiRequest, kw_only=True):
    source: Annotated[_LanguageCode, Meta(description="A code from /languages, or `auto`.")]
    target: Annotated[_LanguageCode, Meta(description="One of the source's `targets`.")]
    model: Annotated[str, Meta(max_length=256, description="A name from /models.")] = ""
    glossary: Annotated[
        dict[_Term, _Term],
        Meta(max_length=MAX_GLOSSARY_TERMS, description="Terms and their required translations."),
    ] = {}

    @property
    def is_source_auto(self) -> bool:
        return self.source.lower() == AUTO


class TranslateRequest(ModelRequest, kw_only=True):
    q: _Texts
    format: Literal["text", "html"] = "text"
    alternatives: Annotated[int, Meta(ge=0, description="At most the beam size minus 1.")] = 0
    details: Annotated[bool, Meta(description="Add alignments, confidences and warnings.")] = False


class TranslateFileRequest(ModelRequest, kw_only=True):
    file: NamedFile
    encoding: Annotated[str, Meta(max_length=64, description="As in windows-1252.")] | None = None


class DetectedLanguage(Struct):
    language: str
    confidence: Annotated[float, Meta(ge=0, le=100)]


class TranslateResponse(Struct, rename="camel", omit_defaults=True):
    """If `q` is a list, each field is a list with one item for each text."""

    translated_text: str | list[str]
    detected_language: DetectedLanguage | list[DetectedLanguage] | None = None
    alternatives: list[str | list[str]] | None = None
    details: Annotated[list[Any], Meta(description="An object for each line.")] | None = None


class TranslateFileResponse(Struct, rename="camel"):
    translated_file_url: str


class NamedLanguage(Struct):
    code: str
    name: str


class Language(NamedLanguage):
    targets: list[str]


class Model(Struct):
    name: str
    source: str
    target: str


class DefaultLanguages(Struct):
    source: NamedLanguage
    target: NamedLanguage


class FrontendSettings(Struct, rename="camel"):
    language: DefaultLanguages
    char_limit: int
    api_keys: bool
    key_required: bool
    files_translation: bool
    supported_files_format: list[str]
    detailed_results: bool
    frontend_timeout: Annotated[int, Meta(description="The debounce delay, in ms.")] = 300
    suggestions: bool = False


class Health(Struct):
    status: str


class Error(Struct):
    error: str
