"""The served models, and the choice of one by name and by language."""

from collections.abc import Sequence

from mt_dist.errors import InputError
from mt_dist.inference.translator import Translator
from mt_dist.serving import schemas
from mt_dist.serving.batcher import RequestBatcher
from mt_dist.serving.detection import LanguageScores
from mt_dist.text.languages import find_language, parse_language


class ServedModel:
    def __init__(self, name: str, translator: Translator, max_queue_characters: int) -> None:
        self.name = name
        self.source, self.target = translator.backend.languages
        self.text_batcher = RequestBatcher(translator, max_queue_characters)
        # Separate, so that a large file does not make other requests fail with status 429.
        self.file_batcher = RequestBatcher(translator, max_queue_characters)


# The model is None for a text that is already in the target language.
type Selection = tuple[ServedModel | None, schemas.DetectedLanguage]


class ModelRegistry:
    """Without a name, a request gets the first model of its language pair."""

    def __init__(self, models: Sequence[ServedModel]) -> None:
        self.models = models
        self.language_codes = list(dict.fromkeys(x for m in models for x in (m.source, m.target)))
        keys = [(model.name, model.source, model.target) for model in models]
        for name, source, target in keys:
            if keys.count((name, source, target)) > 1:
                raise InputError(
                    f"two models named {name} translate {source} to {target}: "
                    "give them different names, as in NAME=MODEL"
                )

    def select_model(self, request: schemas.ModelRequest) -> ServedModel:
        """A language code may have any spelling, such as `fr-FR`."""
        candidates = self._find_candidates(request)
        source = request.source
        if source not in candidates:
            source = find_language(source, candidates, "source") or source
        if source not in candidates:
            raise self._create_pair_error(request, source)
        return candidates[source]

    def detect_models(self, request: schemas.ModelRequest, texts: list[str]) -> list[Selection]:
        """The model for each text, for `source=auto`. CPU-bound."""
        candidates = self._find_candidates(request)
        target = next(iter(candidates.values())).target

        def detect_model(text: str) -> Selection | None:
            scores = LanguageScores(text)
            if scores.excludes_all(candidates):
                if scores.is_best(target):
                    return None, scores.describe_language(target)
                raise self._create_pair_error(request, f"{scores.best_label} (detected)")
            source = max(candidates, key=scores.get_probability)
            if len(candidates) > 1 and not scores.is_best(source):
                return None
            return candidates[source], scores.describe_language(source)

        selections = list(map(detect_model, texts))
        if all(selections):
            return [selection for selection in selections if selection]
        # A text that is too short to identify is probably in the language of the others.
        if (fallback := detect_model("\n".join(texts))) is None:
            raise InputError(f"source must be {' or '.join(candidates)}: detection is uncertain")
        return [selection or fallback for selection in selections]

    def list_languages(self) -> list[schemas.Language]:
        """Target-only languages are included, because clients check both codes in this list."""
        return [
            schemas.Language(
                code,
                get_language_name(code),
                sorted({model.target for model in self.models if model.source == code}),
            )
            for code in sorted(self.language_codes)
        ]

    def _find_named_models(self, name: str) -> list[ServedModel]:
        if models := [model for model in self.models if name in ("", model.name)]:
            return models
        names = dict.fromkeys(model.name for model in self.models)
        raise InputError(f"model must be {' or '.join(names)}, not {name}")

    def _find_candidates(self, request: schemas.ModelRequest) -> dict[str, ServedModel]:
        """The models that have the request's name and target, by source language."""
        models = self._find_named_models(request.model)
        targets, target = [model.target for model in models], request.target
        if target not in targets:
            target = find_language(target, targets, "target") or target
        candidates: dict[str, ServedModel] = {}
        for model in models:
            if model.target == target:
                candidates.setdefault(model.source, model)
        if not candidates:
            raise self._create_pair_error(request, request.source)
        return candidates

    def _create_pair_error(self, request: schemas.ModelRequest, source: str) -> InputError:
        models = self._find_named_models(request.model)
        pairs = ", ".join(dict.fromkeys(f"{model.source} to {model.target}" for model in models))
        subject = f"{request.model} translates" if request.model else "The models translate"
        return InputError(f"{source} to {request.target} is not supported. {subject} {pairs}")


def get_language_name(code: str) -> str:
    language = parse_language(code)
    return language.display_name() if language else code
