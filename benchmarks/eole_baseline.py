"""Eole, run from an environment of its own on the pairs and pieces that mt-dist prepared."""

import re
import shutil
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import sacrebleu
import yaml

from benchmarks.eole_transformer import TransformerConfig, write_aligned_corpus
from benchmarks.measure import ALLOCATOR, measure_command
from mt_dist.data.prepare import PreparedData
from mt_dist.inference.search.greedy import get_max_output_length
from mt_dist.storage.files import atomic_path
from mt_dist.text.normalize import normalize
from mt_dist.text.special_tokens import UNK

REPORT_EVERY = 25
# On glibc's allocator Eole's heap grows by about a gigabyte a minute, until it is killed.
ENVIRONMENT = ALLOCATOR | {
    "LD_PRELOAD": "libtcmalloc_minimal.so.4",
    "TCMALLOC_RELEASE_RATE": "0",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "8192",  # its batches come in many shapes
}


@dataclass(frozen=True)
class EoleConfig:
    """A GRU attention model."""

    batch_size: int = 1000
    learning_rate: float = 0.005
    attention: str = "mlp"
    input_feed: int = 0
    width: int = 256
    layers: int = 2  # on each side: its decoder starts from the encoder's states

    def scale_batch_size(self, factor: int) -> "EoleConfig":
        return replace(self, batch_size=factor * self.batch_size)

    def __str__(self) -> str:
        changed = {key: v for key, v in asdict(self).items() if v != getattr(EoleConfig, key)}
        return ", ".join(f"{key} {value}" for key, value in changed.items()) or "base"

    def build_sections(self) -> dict[str, dict]:
        layers = {"rnn_type": "GRU", "layers": self.layers}
        return {
            "training": {"warmup_steps": 30, "param_init_method": "uniform", "param_init": 0.1},
            "model": {
                "architecture": "custom",  # `rnn` would make the encoder one-directional
                "input_feed": self.input_feed,
                "embeddings": {"word_vec_size": self.width, "position_encoding_type": None},
                "encoder": {"encoder_type": "brnn", **layers},
                "decoder": {"decoder_type": "rnn", "global_attention": self.attention, **layers},
            },
        }


class Eole:
    def __init__(
        self, environment: Path, work: Path, data: PreparedData, gpu: bool = False
    ) -> None:
        self.command = environment / "bin" / "eole"
        self.data, self.gpu = data, gpu
        self.directory = work.resolve() / f"eole-{data.digests['data.train']}"
        self.pieces = np.array(
            [data.tokenizers.source.id_to_piece(i) for i in range(self.vocab_size)], object
        )
        self.order = np.random.default_rng(0).permutation(len(data.train))  # Eole reads in order
        self.directory.mkdir(parents=True, exist_ok=True)
        self._write_vocabulary()

    @property
    def vocab_size(self) -> int:
        return len(self.data.tokenizers.source)

    def _get_or_write_corpus(self) -> dict[str, Path]:
        train = self.data.train
        paths = {key: self.directory / key for key in ("path_src", "path_tgt")}
        for path, side in zip(paths.values(), (train.source, train.target), strict=True):
            if not path.exists():
                with atomic_path(path) as temporary, temporary.open("w", encoding="utf-8") as file:
                    for block in np.array_split(self.order, len(train) // 10_000 + 1):
                        file.writelines(map(self._format_line, side.get_sentences(block)))
        return paths

    def _write_vocabulary(self) -> None:
        train = self.data.train
        counts = (
            train.source.count_tokens(self.vocab_size)
            + train.target.count_tokens(self.vocab_size)
            + 1
        )
        entries = [f"{self.pieces[i]}\t{counts[i]}\n" for i in range(UNK + 1, self.vocab_size)]
        (self.directory / "vocab.txt").write_text("".join(entries), "utf-8")

    def _format_line(self, ids) -> str:
        return " ".join(self.pieces[ids]) + "\n"

    def train(
        self,
        eole_config: EoleConfig | TransformerConfig,
        precision: str,
        steps: int,
        seed: int,
        cores: int,
        run_directory: Path | None = None,
    ) -> dict:
        run_directory = run_directory or self.directory / "run"
        shutil.rmtree(run_directory, ignore_errors=True)
        if isinstance(eole_config, TransformerConfig):
            token_count = steps * eole_config.batch_size
            directory = run_directory.with_suffix(".corpus")
            paths = write_aligned_corpus(
                self.data, self.order, token_count, self._format_line, directory
            )
        else:
            paths = self._get_or_write_corpus()
        config = self._build_config(eole_config, precision, steps, seed, run_directory)
        config["data"] = {"corpus": {key: str(path) for key, path in paths.items()}}
        (config_path := run_directory.with_suffix(".yaml")).write_text(yaml.safe_dump(config))
        command = [self.command, "train", "-config", config_path]
        run = measure_command(command, cores, **ENVIRONMENT)
        reports = re.findall(r"bsz: +\d+/ *(\d+)/.*?/ *(\d+) tok/s", run.output)
        tokens, rates = np.array(reports, float).T
        seconds = tokens * REPORT_EVERY / rates
        return {
            "parameters": int(re.search(r"number of parameters: (\d+)", run.output)[1]),
            "tokens_per_step": tokens.mean(),
            # The first report holds the warm-up and the filling of the first bucket.
            "tokens_per_second": tokens[1:].sum() * REPORT_EVERY / seconds[1:].sum(),
            "tokens": tokens.sum() * REPORT_EVERY,
            "seconds": run.seconds,
            "core_seconds": run.core_seconds,
            "peak_mb": run.peak_private_mb,
        }

    def compute_bleu(self, cores: int) -> float:
        """Greedy BLEU of the last run on the validation set, under our maximum output length."""
        sources = self.data.tokenizers.source.encode([*map(normalize, self.data.valid_texts[0])])
        source_path, output = self.directory / "valid.source", self.directory / "valid.output"
        source_path.write_text("".join(map(self._format_line, sources)), "utf-8")
        command = [self.command, "predict", "-model_path", self.directory / "run", "-beam_size", 1]
        command += ["-src", source_path, "-output", output, "-batch_size", 64]
        command += ["-max_length", 400, "-max_length_ratio", 0, "-compute_dtype", "fp32"]
        measure_command(command + ["-gpu_ranks", 0] * self.gpu, cores, **ENVIRONMENT)
        ids = {piece: index for index, piece in enumerate(self.pieces)}
        lines = [
            self.data.tokenizers.target.decode(
                [ids.get(piece, UNK) for piece in line.split()][: get_max_output_length(source)]
            )
            for line, source in zip(output.read_text("utf-8").splitlines(), sources, strict=True)
        ]
        return sacrebleu.corpus_bleu(lines, [self.data.valid_texts[1]]).score

    def _build_config(
        self,
        eole_config: EoleConfig | TransformerConfig,
        precision: str,
        steps: int,
        seed: int,
        run_directory: Path,
    ) -> dict:
        sections = eole_config.build_sections()
        return {
            "seed": seed,
            "share_vocab": True,
            "report_every": REPORT_EVERY,
            **{f"{side}_vocab": str(self.directory / "vocab.txt") for side in ("src", "tgt")},
            **{f"{side}_vocab_size": self.vocab_size for side in ("src", "tgt")},
            "training": {
                "model_path": str(run_directory),
                "gpu_ranks": [0] * self.gpu,
                "compute_dtype": precision,
                "batch_type": "tokens",
                "normalization": "tokens",
                "batch_size": eole_config.batch_size,
                "bucket_size": min(20 * eole_config.batch_size, 65536),
                "num_workers": 8 * self.gpu,
                "train_steps": steps,
                "save_checkpoint_steps": steps,
                "valid_steps": 10 * steps,
                "optim": "adam",
                "adam_beta2": 0.98,
                "learning_rate": eole_config.learning_rate,
                "decay_method": "cosine",
                "max_grad_norm": 1.0,
                "dropout": [0.0],
                "attention_dropout": [0.0],
                **sections["training"],
            },
            "model": {
                "hidden_size": eole_config.width,
                "share_embeddings": True,
                "share_decoder_embeddings": True,
                **sections["model"],
            },
        }
