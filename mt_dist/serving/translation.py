"""Translate the texts or the file of a request: parse, choose the model, queue, and render."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import PureWindowsPath
from typing import Any

from starlette.concurrency import run_in_threadpool

from mt_dist.documents import SUFFIXES, Document, DocumentError, detect_format, parse_document
from mt_dist.errors import InputError
from mt_dist.serving import schemas
from mt_dist.serving.registry import ModelRegistry, ServedModel
from mt_dist.serving.tasks import Task, UnitResult
from mt_dist.text.glossary import Glossary
from mt_dist.text.units import TextUnit

# A file is parsed before the queue admits it, so this bounds the memory of rejected uploads.
_file_parsers = ThreadPoolExecutor(2)


async def translate_texts(
    request: schemas.TranslateRequest, registry: ModelRegistry
) -> schemas.TranslateResponse:
    is_plain_text = request.format == "text"
    if request.details and not is_plain_text:
        raise InputError("details needs format=text")
    texts = [request.q] if isinstance(request.q, str) else request.q

    async def run_step[Result](function: Callable[[], Result]) -> Result:
        # HTML would block the event loop. For plain text, a thread costs more than the step.
        return function() if is_plain_text else await run_in_threadpool(function)

    def match_shape(values: list[Any]) -> Any:
        return values[0] if isinstance(request.q, str) else values

    parse_text = _split_lines if is_plain_text else _parse_html
    documents = await run_step(lambda: list(map(parse_text, texts)))
    response = schemas.TranslateResponse("")
    models: list[ServedModel | None]
    if request.is_source_auto:
        selections = await run_in_threadpool(
            lambda: registry.detect_models(request, list(map(_extract_prose, documents)))
        )
        models = [model for model, _ in selections]
        response.detected_language = match_shape([language for _, language in selections])
    else:
        models = [registry.select_model(request)] * len(texts)

    glossary = await _build_glossary(request)
    task = Task(is_plain_text, glossary, 1 + request.alternatives, request.details)
    results = await _translate_documents(documents, models, task)
    ranked_texts = await run_step(lambda: list(map(_render_ranked, documents, results)))
    response.translated_text = match_shape([ranked[0] for ranked in ranked_texts])
    if request.alternatives:
        response.alternatives = match_shape([ranked[1:] for ranked in ranked_texts])
    if request.details:
        details = [[x.details and x.details.to_dict() for x in lines] for lines in results]
        response.details = match_shape(details)
    return response


async def translate_file(
    request: schemas.TranslateFileRequest, registry: ModelRegistry, max_bytes: int
) -> schemas.NamedFile:
    """`max_bytes` limits the XML that a DOCX file unpacks to."""
    path = PureWindowsPath(request.file.name)  # a client may send a path, with either separator
    if (format_name := detect_format(path.name)) is None:
        raise InputError(f"the file name must end in one of {' '.join(SUFFIXES)}")

    def parse_file(languages: tuple[str, str] | None) -> Document[bytes]:
        try:
            return parse_document(
                request.file.content,
                format_name,
                languages,
                name=path.name,
                encoding=request.encoding,
                max_bytes=max_bytes,
            )
        except DocumentError as error:  # its hint names the command's flag
            raise InputError(str(error).replace("--encoding", "the encoding field")) from error

    loop = asyncio.get_running_loop()
    if request.is_source_auto:
        ((model, _),) = await loop.run_in_executor(
            _file_parsers,
            lambda: registry.detect_models(request, [_extract_prose(parse_file(None))]),
        )
        if model is None:
            raise InputError(f"{path.name} is already in {request.target}: set source to override")
    else:
        model = registry.select_model(request)
    document = await loop.run_in_executor(_file_parsers, parse_file, (model.source, model.target))
    task = Task(format_name == "text", await _build_glossary(request))
    results = await model.file_batcher.translate(document.units, task)
    content = await run_in_threadpool(document.render, [result.ranked[0] for result in results])
    return schemas.NamedFile(f"{path.stem}.{model.target}{path.suffix}", content)


async def _build_glossary(request: schemas.ModelRequest) -> Glossary | None:
    return await run_in_threadpool(Glossary, request.glossary) if request.glossary else None


async def _translate_documents(
    documents: list[Document[str]], models: list[ServedModel | None], task: Task
) -> list[list[UnitResult]]:
    """One job for each model. A document whose model is None is copied."""
    indices_by_model = defaultdict(list)
    for index, model in enumerate(models):
        indices_by_model[model].append(index)
    results = {}
    for model, indices in indices_by_model.items():
        units = [unit for index in indices for unit in documents[index].units]
        if model is None:
            unit_results = iter([UnitResult([unit]) for unit in units])
        else:
            unit_results = iter(await model.text_batcher.translate(units, task))
        for index in indices:
            results[index] = list(islice(unit_results, len(documents[index].units)))
    return [results[index] for index in range(len(documents))]


def _split_lines(text: str) -> Document[str]:
    """Unlike the `text` format, a blank line is a unit, so `details` has an item for each line."""
    parts = re.split(r"(\r?\n)", text)

    def join_lines(lines: Sequence[TextUnit]) -> str:
        return "".join(x.text + end for x, end in zip(lines, [*parts[1::2], ""], strict=True))

    return Document(list(map(TextUnit, parts[::2])), join_lines)


def _parse_html(text: str) -> Document[str]:
    return parse_document(text, "html", None, name="q")


def _extract_prose(document: Document[Any]) -> str:
    parts = (part for unit in document.units for part in unit.iter_parts())
    return " ".join(part for part in parts if isinstance(part, str))


def _render_ranked(document: Document[str], results: list[UnitResult]) -> list[str]:
    """Distinct translations, best first. The n-th joins the n-th translation of each unit."""
    translations = [
        document.render([x.ranked[min(rank, len(x.ranked) - 1)] for x in results])
        for rank in range(max((len(x.ranked) for x in results), default=1))
    ]
    return list(dict.fromkeys(translations))
