"""Texts as vectors, by a model of sentence-transformers in batches of like length."""

import reprlib
from collections.abc import Iterator
from dataclasses import KW_ONLY
from pathlib import Path
from typing import Any

import numpy as np

from skactive._data.rejected import UnreadableRowError
from skactive._data.rows import loaded
from skactive._typing import IntArray, Rows
from skactive._utils import locked, with_parameters
from skactive.encoders._pretrained import PretrainedEncoder, Source
from skactive.encoders._progress import counting_rows

# A CPU is fastest while a batch's activations fit its cache, and a GPU when it is kept full.
_CPU_TOKENS, _GPU_TOKENS = 512, 16384
_SORTED_AT_ONCE = 8192


class TextModel:
    """A loaded model. Threads take turns, as its tokenizer has settings that each call changes."""

    def __init__(self, source: Source, device: str) -> None:
        import torch
        from sentence_transformers import SentenceTransformer

        self._model = SentenceTransformer(
            source.location,
            revision=source.revision,
            device=device,
            trust_remote_code=False,
            model_kwargs={"dtype": torch.float32},  # in half precision, the batch shows in a vector
        )
        self._max_tokens = _CPU_TOKENS if device == "cpu" else _GPU_TOKENS
        self.width = self.encode(["a"], None).shape[1]

    @locked
    def encode(self, texts: list[str], prompt: str | None) -> np.ndarray:
        return self._model.encode(
            texts, prompt=prompt, batch_size=len(texts), show_progress_bar=False
        )

    def batches(self, texts: list[str], max_rows: int) -> Iterator[IntArray]:
        """Positions of texts with nearly the same number of tokens, so that little is padding."""
        for offset in range(0, len(texts), _SORTED_AT_ONCE):
            lengths = self._lengths(texts[offset : offset + _SORTED_AT_ONCE])
            order = np.argsort(-lengths, kind="stable")
            while len(order):
                size = np.clip(self._max_tokens // max(lengths[order[0]], 1), 1, max_rows)
                yield offset + order[:size]
                order = order[size:]

    @locked
    def _lengths(self, texts: list[str]) -> IntArray:
        tokenizer = getattr(self._model, "tokenizer", None)
        if not callable(tokenizer):  # static embeddings, which are not padded
            return np.ones(len(texts), dtype=np.intp)
        tokens = tokenizer(
            texts,
            truncation=True,
            max_length=self._model.max_seq_length,
            return_attention_mask=False,
            return_token_type_ids=False,
        )
        return np.array([len(ids) for ids in tokens["input_ids"]])


@with_parameters
class TextEncoder(PretrainedEncoder):
    """A vector for each text, from a pretrained Hugging Face model.

    The vectors are those of sentence-transformers: the model's own pooling, dense layers and
    normalisation, or the mean over the tokens for a plain encoder such as BERT. **A long text is
    cut** at the model's limit, which is 256 tokens, or about 200 words, for the default.
    It needs the extra `pretrained`. In a learner, wrap it in :class:`CachedEncoder`.

    Parameters
    ----------
    model : str or Path, default="sentence-transformers/all-MiniLM-L6-v2"
        A name on the Hugging Face Hub, or a folder. The default is for English, gives 384
        numbers, and is fast enough for a CPU. Code that comes with a model is never run.
    revision : str, optional
        A branch, tag or commit on the hub. By default the newest.
    prompt : str, optional
        Put before every text, such as `"query: "` for E5. By default the model's default prompt.
    batch_size : int, default=256
        The most texts in a batch. Batches of long texts are smaller.
    device : str, optional
        A device of torch. By default CUDA or MPS if there is one, else the CPU.
    progress : bool, default=True
        Show a bar once a call has taken three seconds.

    References
    ----------
    Reimers and Gurevych, "Sentence-BERT: sentence embeddings using Siamese BERT-networks", 2019.

    Examples
    --------
    >>> from skactive.encoders import TextEncoder
    >>> texts = ["I lost my card", "My card has gone missing", "What is the exchange rate?"]
    >>> vectors = TextEncoder().fit_transform(texts)
    >>> vectors.shape
    (3, 384)
    >>> bool(vectors[0] @ vectors[1] > vectors[0] @ vectors[2])
    True
    """

    model: str | Path = "sentence-transformers/all-MiniLM-L6-v2"
    _: KW_ONLY
    revision: str | None = None
    prompt: str | None = None
    batch_size: int = 256
    device: str | None = None
    progress: bool = True

    _libraries = ("torch", "sentence_transformers")
    _load = staticmethod(TextModel)

    def transform(self, X: Rows) -> np.ndarray:
        """A float32 array with a row for each text in a list, array, Series or one-column table."""
        places: dict[str, int] = {}
        rows = enumerate(loaded(self._rows(X)))
        inverse = [places.setdefault(_as_text(row, i), len(places)) for i, row in rows]
        texts, model = list(places), self._loaded()
        vectors = np.empty((len(texts), model.width), dtype=np.float32)
        with counting_rows(len(texts), show=self.progress) as advance:
            for batch in model.batches(texts, self.batch_size):
                vectors[batch] = model.encode([texts[i] for i in batch], self.prompt)
                advance(len(batch))
        return vectors if len(texts) == len(inverse) else vectors[inverse]

    def _length(self, row: Any) -> int:
        return len(row) if isinstance(row, str) else -1

    def _check_settings(self) -> None:
        super()._check_settings()
        if not isinstance(self.prompt, str | None):
            raise TypeError(f"prompt must be a text or None, got {self.prompt!r}.")


def _as_text(row: Any, position: int) -> str:
    if not isinstance(row, str):
        raise UnreadableRowError(
            position,
            f"is not a text: it is {reprlib.repr(row)}, of type {type(row).__name__}. Pass a str "
            "for every row, and '' where the text is missing.",
        )
    try:
        row.encode()
    except UnicodeEncodeError as error:
        raise UnreadableRowError(
            position, "is not valid Unicode. Read the file with the encoding that it was saved in."
        ) from error
    return str(row)
