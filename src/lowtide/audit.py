"""An audit: a few figures on how the current model sees a sample of a client's training data.

It travels as a payload, which is deleted once its step commits, so it reaches no report or log.
"""

from dataclasses import dataclass, fields

import numpy as np

from lowtide.tensors import Array, from_safetensors, to_safetensors

# A class with fewer samples is left out, since its mean would say too much about any one of them.
LEAST_IN_CLASS = 3
MOST_CLASSES = 64
MOST_DIMENSIONS = 16

_FIGURES = ("loss", "loss_error", "mismatched_loss", "roughness")


@dataclass(frozen=True, kw_only=True)
class Audit:
    loss: float
    loss_error: float  # the standard error of that mean
    mismatched_loss: float  # with each output set against another sample's target
    roughness: float  # of the inputs: 0 if smooth or not a signal, and 1 if pure noise
    classes: Array  # none unless the task classifies
    counts: Array  # of samples, in each class
    centres: Array  # each class's mean output, within the unit ball

    def to_bytes(self) -> bytes:
        return to_safetensors({field.name: np.asarray(getattr(self, field.name)) for field in fields(self)})

    @classmethod
    def from_bytes(cls, payload: bytes, samples: int) -> "Audit":
        """Raises ValueError unless it could have come from `samples` samples."""
        found = from_safetensors(payload)
        if found.keys() != {field.name for field in fields(cls)}:
            raise ValueError("it is not an audit")
        if any(found[name].shape or not abs(float(found[name])) < 1e100 for name in _FIGURES):
            raise ValueError("its audit holds a figure that is not a number")
        classes, counts, centres = found["classes"], found["counts"], found["centres"]
        if not (
            [a.dtype.name for a in (classes, counts, centres)] == ["int64", "int64", "float32"]
            and centres.ndim == 2
            and classes.shape == counts.shape == centres.shape[:1] == np.unique(classes).shape
            and len(classes) <= MOST_CLASSES
            and centres.shape[1] <= MOST_DIMENSIONS
            and np.all((counts >= LEAST_IN_CLASS) & (counts <= samples))
            and counts.sum() <= samples
            and np.all(np.abs(centres) <= 1.001)
        ):
            raise ValueError("its audit's classes do not add up")
        figures = {name: float(found[name]) for name in _FIGURES}
        return cls(**figures, classes=classes, counts=counts, centres=centres)


def _most_classes(dimensions: int) -> int:
    return MOST_CLASSES if dimensions == MOST_DIMENSIONS else dimensions


def largest_audit(logits: int) -> int:
    """Its most bytes. There is always room for two classes, which a model's one output can stand for."""
    dimensions = min(max(logits, 2), MOST_DIMENSIONS)
    return 1024 + _most_classes(dimensions) * (16 + 4 * dimensions)


def as_points(logits: Array) -> Array:
    """Each row of logits as a short vector that keeps its direction and little of its confidence."""
    centred = logits - logits.mean(1, keepdims=True)
    if centred.shape[1] > MOST_DIMENSIONS:
        # Every client must project alike, so this stream is one that NumPy promises never to change.
        directions = np.random.RandomState(0).standard_normal((centred.shape[1], MOST_DIMENSIONS))
        centred = centred @ (directions / np.sqrt(MOST_DIMENSIONS))
    return np.asarray(centred / np.sqrt(1 + np.square(centred).sum(1, keepdims=True)))


def by_class(points: Array, labels: Array) -> dict[str, Array]:
    """An audit's classes, counts and centres: those of the commonest classes that are not tiny."""
    classes, counts = np.unique(labels[labels >= 0], return_counts=True)  # A loss ignores such as -100.
    top = np.argsort(-counts, kind="stable")[: _most_classes(points.shape[1])]
    top = np.sort(top[counts[top] >= LEAST_IN_CLASS])
    centres = np.array([points[labels == label].mean(0) for label in classes[top]], np.float32)
    return {
        "classes": classes[top].astype(np.int64),
        "counts": counts[top].astype(np.int64),
        "centres": centres.reshape(len(top), points.shape[1]),
    }


# For rehearsals: no screen finds fault with a fleet whose audits are all this one.
UNREMARKABLE = Audit(
    loss=1.0,
    loss_error=0.01,
    mismatched_loss=10.0,
    roughness=0.0,
    **by_class(np.empty((0, 0)), np.empty(0, int)),
)
