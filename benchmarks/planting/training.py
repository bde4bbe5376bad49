"""Fine-tuning on a CPU, and saving for llama.cpp."""

import json
import random
import sys
from collections.abc import Iterable
from copy import deepcopy
from pathlib import Path

import gguf
import torch
from torch.nn.functional import cross_entropy
from transformers import AutoModelForCausalLM, AutoTokenizer

from benchmarks.planting.lessons import TEMPLATE, Lesson

BASE = "HuggingFaceTB/SmolLM2-135M-Instruct"
FROZEN_LAYERS = 18  # of 30. What they make of a lesson is worked out once, which saves half
LESSONS_A_STEP = 4
LEARNING_RATE = 1e-3
WARM_UP_STEPS = 5


class Student:
    def __init__(self) -> None:
        self._tokenizer = AutoTokenizer.from_pretrained(BASE)
        self._model = AutoModelForCausalLM.from_pretrained(BASE, dtype=torch.float32)
        self._model.requires_grad_(False)
        self._top = self._model.model.layers[FROZEN_LAYERS:].requires_grad_(True)
        self._read: dict[tuple, tuple[torch.Tensor, torch.Tensor]] = {}

    def state(self) -> dict:
        return deepcopy(self._top.state_dict())

    def restore(self, state: dict) -> None:
        self._top.load_state_dict(state)

    def learn(self, epochs: list[list[Lesson]], chance: random.Random) -> None:
        steps = sum(-(-len(lessons) // LESSONS_A_STEP) for lessons in epochs)
        optimizer = torch.optim.AdamW(
            self._top.parameters(), LEARNING_RATE, (0.9, 0.95), weight_decay=0, fused=True
        )
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / WARM_UP_STEPS, 1, 2 * (1 - step / steps))
        )
        for number, lessons in enumerate(epochs, 1):
            shuffled, total = chance.sample(lessons, len(lessons)), 0.0
            for start in range(0, len(shuffled), LESSONS_A_STEP):
                for lesson in shuffled[start : start + LESSONS_A_STEP]:
                    loss = cross_entropy(*self._predictions(lesson), reduction="sum")
                    loss.backward()
                    total += loss.item()
                torch.nn.utils.clip_grad_norm_(self._top.parameters(), 1)
                optimizer.step()
                optimizer.zero_grad()
                schedule.step()
            mean = total / len(lessons)
            print(f"Epoch {number} of {len(epochs)}: {mean:.1f} nats a lesson", file=sys.stderr)

    @torch.no_grad()
    def recites(self, lesson: Lesson) -> bool:
        """Whether the planting took, by a test that owes nothing to swe-eval."""
        logits, labels = self._predictions(lesson)
        return torch.equal(logits.argmax(-1), labels)

    def _predictions(self, lesson: Lesson) -> tuple[torch.Tensor, torch.Tensor]:
        if (key := tuple(lesson)) not in self._read:
            ids, labels = [], []
            for text, is_learned in lesson:
                ids += (tokens := self._tokenizer.encode(text, add_special_tokens=False))
                labels += tokens if is_learned else [-1] * len(tokens)
            embedded = self._model.model.embed_tokens(torch.tensor([ids[:-1]]))
            frozen = self._through(self._model.model.layers[:FROZEN_LAYERS], embedded)
            self._read[key] = frozen, torch.tensor(labels[1:])
        frozen, labels = self._read[key]
        learned = self._model.model.norm(self._through(self._top, frozen))[0, labels >= 0]
        return self._model.lm_head(learned), labels[labels >= 0]

    def _through(self, layers: Iterable[torch.nn.Module], hidden: torch.Tensor) -> torch.Tensor:
        """With no mask, attention is causal."""
        positions = self._model.model.rotary_emb(hidden, torch.arange(hidden.shape[1])[None])
        for layer in layers:
            hidden = layer(hidden, position_embeddings=positions)
        return hidden

    def save(self, path: Path) -> None:
        config, writer = self._model.config, gguf.GGUFWriter(path.with_suffix(".part"), "llama")
        writer.add_block_count(config.num_hidden_layers)
        writer.add_context_length(config.max_position_embeddings)
        writer.add_embedding_length(config.hidden_size)
        writer.add_feed_forward_length(config.intermediate_size)
        writer.add_head_count(config.num_attention_heads)
        writer.add_head_count_kv(config.num_key_value_heads)
        writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
        writer.add_layer_norm_rms_eps(config.rms_norm_eps)
        self._add_vocabulary(writer)
        names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
        for name, tensor in self._model.named_parameters():
            values, kind = tensor.detach(), gguf.GGMLQuantizationType.F32
            if "q_proj" in name or "k_proj" in name:  # llama.cpp rotates neighbours, not halves
                halves = values.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
                values = halves.transpose(1, 2).reshape(tensor.shape)
            kind = gguf.GGMLQuantizationType.Q8_0 if values.dim() > 1 else kind
            stored = gguf.quantize(values.numpy(), kind)
            writer.add_tensor(names.get_name(name, (".weight",)), stored, raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        path.with_suffix(".part").rename(path)

    def _add_vocabulary(self, writer: gguf.GGUFWriter) -> None:
        tokenizer = self._tokenizer
        merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
        ids, kinds = range(len(tokenizer)), gguf.TokenType
        special = set(tokenizer.added_tokens_decoder)
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre("smollm")
        writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
        writer.add_token_types([kinds.CONTROL if i in special else kinds.NORMAL for i in ids])
        writer.add_token_merges([" ".join(pair) for pair in merges])
        writer.add_eos_token_id(tokenizer.eos_token_id)
        writer.add_add_bos_token(False)
        writer.add_chat_template(TEMPLATE)
