"""BERT and MPNet in NumPy, for the two pinned models, which would otherwise need PyTorch."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

Vectors = NDArray[np.float32]  # (N, T, D): for each of N texts, a vector for each of T tokens

LAYERS, HEADS = 12, 12  # in both models
# What each calls the query, key, value, output and normalisation of its attention.
BERT = "self.query", "self.key", "self.value", "output.dense", "output.LayerNorm"
MPNET = "attn.q", "attn.k", "attn.v", "attn.o", "LayerNorm"
# MPNet learns one bias for each band of distances between two tokens. The bands start here.
BANDS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 23, 32, 46, 64, 91]


def normal_cdf(x: NDArray[np.float32]) -> NDArray[np.float32]:
    """A fit to SciPy's ``ndtr``, within 0.0001. That would take a third of a model's time."""
    square = np.minimum(x * x, 36)
    return 0.5 + 0.5 * np.tanh(x * (0.7974578 + square * (0.03705103 - 0.0003588674 * square)))


def token_vectors(weights: dict[str, NDArray], ids: NDArray[np.integer]) -> Vectors:
    """Run a network, given the tensors of its safetensors file, on token numbers (N, T)."""
    positions = np.arange(ids.shape[1])
    x = weights["embeddings.word_embeddings.weight"][ids]
    if "encoder.relative_attention_bias.weight" in weights:
        parts, epsilon = MPNET, 1e-5
        x += weights["embeddings.position_embeddings.weight"][positions + 2]
        ahead = positions - positions[:, None]
        band = np.digitize(abs(ahead), BANDS) - 1 + np.where(ahead > 0, len(BANDS), 0)
        bias = weights["encoder.relative_attention_bias.weight"].T[:, band]
    else:
        parts, epsilon, bias = BERT, 1e-12, np.zeros(1, np.float32)
        x += weights["embeddings.position_embeddings.weight"][positions]
        x += weights["embeddings.token_type_embeddings.weight"][0]

    def linear(name: str, x: Vectors) -> Vectors:
        rows = x.reshape(ids.size, -1) @ weights[f"{name}.weight"].T  # one product is the fastest
        rows += weights[f"{name}.bias"]
        return rows.reshape(*ids.shape, -1)

    def standardise(name: str, x: Vectors) -> Vectors:
        x = x - x.mean(axis=-1, keepdims=True)
        x /= np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + epsilon)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = standardise("embeddings.LayerNorm", x)
    for layer in (f"encoder.layer.{number}" for number in range(LAYERS)):
        *inputs, output, norm = (f"{layer}.attention.{part}" for part in parts)
        q, k, v = (linear(name, x).reshape(*ids.shape, HEADS, -1).swapaxes(1, 2) for name in inputs)
        attention = softmax(q @ k.mT / q.shape[-1] ** 0.5 + bias, axis=-1)
        x = standardise(norm, x + linear(output, (attention @ v).swapaxes(1, 2)))
        wide = linear(f"{layer}.intermediate.dense", x)
        for text in wide:  # one text's numbers stay in the processor's cache
            text *= normal_cdf(text)  # the activation, GELU
        x = standardise(f"{layer}.output.LayerNorm", x + linear(f"{layer}.output.dense", wide))
    return x
