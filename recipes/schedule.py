"""The learning rate, as a function of the step alone."""

import math
from dataclasses import dataclass
from typing import Literal

Shape = Literal["plateau", "cosine", "linear"]


@dataclass(frozen=True)
class Schedule:
    """Warm up, hold until `decay_from`, then decay until `steps`. Heights are multiples of the optimiser's rates."""

    shape: Shape
    steps: int
    decay_from: int
    first_step: int = 0  # a cooldown counts on from its parent's step
    warmup_steps: int = 0
    warmup_from: float = 0.0
    peak: float = 1.0
    floor: float = 0.0

    def factor(self, step: int) -> float:
        """The multiplier for the update that follows `step` finished ones."""
        if step < self.warmup_steps:
            return self.warmup_from + (self.peak - self.warmup_from) * (step + 1) / self.warmup_steps
        if step < self.decay_from:
            return self.peak
        progress = (step - self.decay_from) / (self.steps - self.decay_from)
        height = (1 + math.cos(math.pi * progress)) / 2 if self.shape == "cosine" else 1 - progress
        return self.floor + (self.peak - self.floor) * height

    def shares_past_with(self, other: "Schedule", step: int) -> bool:
        """Whether a run that reached `step` under this schedule can go on as if it had always had the other."""
        past = reversed(range(self.first_step, step))
        return step < other.steps and (self == other or all(self.factor(s) == other.factor(s) for s in past))
