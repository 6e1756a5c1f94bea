"""The texts and models that are timed: the cpu profile's, or random ones of the paper's sizes."""

import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from benchmarks.speed.measure import Cost, measured
from urc2_tasks.config import Device, Settings
from urc2_tasks.models.checkpoint import Checkpoint, resolve
from urc2_tasks.models.device import pick_device
from urc2_tasks.models.llm.prompts import PromptTemplate
from urc2_tasks.models.teacher.data import LabelledRows
from urc2_tasks.presets import NLI
from urc2_tasks.profiles import load_settings

LARGE = {"hidden_size": 1024, "intermediate_size": 4096, "num_hidden_layers": 24, "num_attention_heads": 16}
ROBERTA = LARGE | {"max_position_embeddings": 514, "type_vocab_size": 1, "num_labels": 3}
SHAPES: dict[str, dict[str, Any]] = {
    "deberta-v3-large": LARGE
    | {
        "model_type": "deberta-v2",
        "vocab_size": 128_100,
        "num_labels": 3,
        "pooler_hidden_size": 1024,
        "relative_attention": True,
        "position_buckets": 256,
        "pos_att_type": ["p2c", "c2p"],
        "position_biased_input": False,
        "norm_rel_ebd": "layer_norm",
        "share_att_key": True,
    },
    "roberta-large": ROBERTA | {"model_type": "roberta", "vocab_size": 50_265},
    "xlm-roberta-large": ROBERTA | {"model_type": "xlm-roberta", "vocab_size": 250_002},
    "llama-3-8b": {
        "model_type": "llama",
        "vocab_size": 128_256,
        "hidden_size": 4096,
        "intermediate_size": 14_336,
        "num_hidden_layers": 32,
        "num_attention_heads": 32,
        "num_key_value_heads": 8,
        "max_position_embeddings": 8192,
    },
}
SMALL = dict(zip(LARGE, (32, 64, 2, 1), strict=True))
TEACHERS = [name for name, shape in SHAPES.items() if "num_labels" in shape]
LLM, RETRIEVER = "llama-3-8b", "retriever"
SHAPES["tiny"] = SHAPES["roberta-large"] | SMALL
SHAPES[RETRIEVER] = {"model_type": "mpnet", "max_position_embeddings": 514}
VOCABULARY = 12_000
LOUD, LIKING = 1000.0, 25.0
"""A channel's value in every embedding of the random LLM, and about the logit that it gives to an answer."""


@dataclass
class Subjects:
    data: Path
    device: Device
    paper_sizes: bool
    models: list[str]
    """In place of the usual ones."""
    share: float = 1
    """Of each row's usual work."""
    small: bool = False
    """Whether the random models shrink to two narrow layers."""
    folder: Path | None = None
    """Where the random models stay once they are made. Without it, each is removed after use."""

    def some(self, usual: int, least: int = 1) -> int:
        return max(least, round(usual * self.share))

    @cached_property
    def target(self) -> torch.device:
        return pick_device(self.device)

    @cached_property
    def settings(self) -> Settings:
        return load_settings("gpu" if self.paper_sizes else "cpu", [], preset="nli")

    @property
    def hardware(self) -> str:
        versions = f"torch {torch.__version__}, transformers {transformers.__version__}"
        if self.target.type == "cuda":
            return f"{torch.cuda.get_device_name()}; {versions}"
        name = torch.cpu.get_capabilities().get("cpu_name")
        return f"{name}, {torch.get_num_threads()} threads; {versions}"

    @contextmanager
    def measured(self) -> Iterator[Cost]:
        """On one thread of a CPU the time is the process's own, so that other work disturbs it less."""
        with measured() as cost:
            began = time.process_time()
            yield cost
            seconds = time.process_time() - began
        if self.target.type == "cpu" and torch.get_num_threads() == 1:
            cost.seconds = seconds

    @property
    def teachers(self) -> list[str]:
        if self.models:
            return self.models
        if self.paper_sizes:
            return TEACHERS
        return [teacher.source for teacher in self.settings.teachers if teacher.kind == "model"]

    @property
    def llms(self) -> list[str]:
        """Naming random teachers leaves the LLM as it is."""
        named = [name for name in self.models if name not in TEACHERS]
        return named or [LLM if self.paper_sizes else self.settings.llm.model]

    @cached_property
    def _pairs(self) -> pd.DataFrame:
        files = sorted(self.data.glob("anli/R*/*.jsonl"))
        return pd.concat(pd.read_json(file, lines=True) for file in files).sample(frac=1, random_state=0)

    def anli(self, count: int, start: int = 0) -> LabelledRows:
        """Beyond the pairs that there are, they repeat."""
        rows = self._pairs.iloc[np.arange(start, start + count) % len(self._pairs)]
        labels = np.array([NLI.task.class_index(label) for label in rows["label"]])
        return LabelledRows([rows["context"].tolist(), rows["hypothesis"].tolist()], labels, np.ones(count))

    @contextmanager
    def model(self, name: str) -> Iterator[Checkpoint]:
        if name not in SHAPES:
            yield resolve(name)
            return
        with tempfile.TemporaryDirectory() as scratch:
            folder = (self.folder or Path(scratch)) / name
            if not (folder / "tokenizer.json").exists():
                self._random(name).save_pretrained(folder)
                self._tokenizer.save_pretrained(folder)
            yield Checkpoint(source=str(folder), digest=name)

    def _random(self, name: str) -> Any:
        shape = SHAPES[name]
        if self.small:
            widths = {"pooler_hidden_size": SMALL["hidden_size"], "num_key_value_heads": 1}
            shape = shape | SMALL | widths | {"vocab_size": len(self._tokenizer)}
        config = transformers.AutoConfig.for_model(**shape)
        for token in ("bos_token_id", "eos_token_id", "pad_token_id"):
            setattr(config, token, getattr(self._tokenizer, token))
        kinds: dict[str, Any] = {LLM: transformers.AutoModelForCausalLM, RETRIEVER: transformers.AutoModel}
        kind = kinds.get(name, transformers.AutoModelForSequenceClassification)
        torch.manual_seed(0)
        with self.target:
            model = kind.from_config(config, dtype="bfloat16" if name == LLM else "float32")
        if name == LLM:
            self._favour_answers(model)
        return model

    def _favour_answers(self, llm: Any) -> None:
        """A run gives up on an LLM that names no class. This one guesses, with one outlying channel."""
        replies = PromptTemplate(self.settings.llm, NLI.task).replies
        spelt = (self._tokenizer.encode(f" {reply}", add_special_tokens=False) for reply in replies)
        llm.get_input_embeddings().weight.data[:, 0] = LOUD
        answers = sorted({token for tokens in spelt for token in tokens})
        llm.get_output_embeddings().weight.data[answers, 0] = LIKING / llm.config.hidden_size**0.5

    @cached_property
    def _tokenizer(self) -> Any:
        """Learned from the pairs, so that nothing is downloaded."""
        texts = self.anli(len(self._pairs)).texts
        return transformers.RobertaTokenizer().train_new_from_iterator(texts, VOCABULARY, show_progress=False)
