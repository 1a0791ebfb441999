"""The model and its optimiser on their devices: one update, one validation, one sample."""

import math
from collections.abc import Iterable
from pathlib import Path

import torch
from lightning.fabric import Fabric
from torch.distributed.fsdp import FSDPModule

from litkiln.errors import UserError
from recipes.batches import Batch, filled
from recipes.checkpoint import OPTIMIZER, read_tensors, read_weights, verify
from recipes.devices import micro_batch_size, place
from recipes.initialise import initial_weights
from recipes.job import Job
from recipes.loss import IGNORE
from recipes.optimizer import Optimizer, gradient_norm
from recipes.sharding import sliced_like, summed


def is_finite(metrics: dict[str, float]) -> bool:
    return all(map(math.isfinite, metrics.values()))


class Learner:
    def __init__(self, job: Job, fabric: Fabric) -> None:
        self.job, self.fabric = job, fabric
        self.micro_batch_size = micro_batch_size(job.recipe, job.settings.global_batch_size)
        self.model = job.new_model()
        self.forward = place(self.model, fabric, job.recipe)
        self.optimizer = Optimizer(self.model, job.settings.optimizer)
        if self.model.compiled and fabric.device.type == "cuda":  # on a CPU it would take longer than it saves
            self.optimizer.compile_parts()
        picks = job.batches.validation_picks(job.recipe.validation_sequences)
        picks = filled(picks, self.micro_batch_size * fabric.world_size)
        self.held_out = job.batches.read(picks[fabric.global_rank :: fabric.world_size], "val")

    def start_from(self, checkpoint: Path | None) -> None:
        """A checkpoint of this run if there is one, else the parent's weights, else new ones."""
        settings, parent = self.job.settings, self.job.parent
        if parent and not checkpoint and not Path(parent.checkpoint).exists():
            raise UserError(f"initial_checkpoint_dir {parent.checkpoint} is gone, and this run has no checkpoint yet.")
        if parent and not checkpoint and self.job.stage.name == "cooldown":
            verify(checkpoint := Path(parent.checkpoint))
        if checkpoint:
            self._fill(read_weights(checkpoint).items())
            self.optimizer.load(read_tensors(checkpoint / OPTIMIZER))
        elif parent:
            self._fill(parent.weights().items())
        else:
            assert settings.init
            self._fill(initial_weights(self.model, settings.init, settings.seed, self.fabric.device))

    @torch.no_grad()
    def _fill(self, tensors: Iterable[tuple[str, torch.Tensor]]) -> None:
        unfilled = self.model.weights()
        for name, values in tensors:
            if name in unfilled and values.shape == unfilled[name].shape:
                weight = unfilled.pop(name)
                weight.copy_(sliced_like(values.to(weight.device, torch.float32), weight))
        if unfilled:
            raise UserError(f"The checkpoint has no {next(iter(unfilled))} of the shape that its model needs.")

    def update(self, batch: Batch, step: int) -> dict[str, float]:
        """Train on this device's part of a step. A loss or gradient that is not finite leaves the weights alone."""
        fabric, settings = self.fabric, self.job.settings
        micro_batches, row_losses = batch.split(self.micro_batch_size), []
        sources, targets = self._count_targets(batch)
        self.model.zero_grad()
        # The mean is over the whole step's targets, however they fall on micro-batches and devices.
        targets_per_device = summed(targets.sum()) / fabric.world_size
        for micro in micro_batches:
            with fabric.no_backward_sync(self.forward, enabled=micro is not micro_batches[-1] and not self.sharded):
                total, rows = self._losses(micro)
                fabric.backward(total / targets_per_device)
            row_losses.append(rows)

        norm, sums = gradient_norm(self.model), self._sum_by_source(sources, targets, torch.cat(row_losses))
        skip = ~(norm + sums.sum()).isfinite()
        # A skipped step keeps its gradients as they are, because they tell which layer is at fault.
        torch.nn.utils.clip_grads_with_norm_(self.model.parameters(), settings.max_norm_at(step), norm.where(~skip, 0))
        self.optimizer.step(step, settings.schedule.factor(step), skip)

        # Only now does the host wait for the device.
        loss, count = sums.sum(dim=0).tolist()
        by_source = {f"loss/{name}": loss for name, loss in self._means(sums).items()}
        return {"loss": loss / count} | by_source | {"grad_norm": norm.item()}

    def _losses(self, micro: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        arguments = [micro.inputs, micro.targets]
        if self.model.packed:  # the replies are found here on the host, which would wait for a device's answer
            arguments += [micro.positions, (micro.targets != IGNORE).flatten().nonzero().squeeze(1)]
        return self.forward(*(tensor.to(self.fabric.device, non_blocking=True) for tensor in arguments))

    @property
    def sharded(self) -> bool:
        """Under FSDP each micro-batch's gradients are reduced at once: kept whole, they would not fit."""
        return isinstance(self.model, FSDPModule)

    @torch.no_grad()
    def validate(self) -> dict[str, float]:
        """Each source's held-out loss, and their mean by share."""
        # On a CPU a second compilation would take longer than it saves.
        with torch.compiler.set_stance("default" if self.fabric.device.type == "cuda" else "force_eager"):
            row_losses = [self._losses(micro)[1] for micro in self.held_out.split(self.micro_batch_size)]
        losses = self._means(self._sum_by_source(*self._count_targets(self.held_out), torch.cat(row_losses)))
        shares = {source.name: source.share for source in self.job.sources}
        mean = sum(shares[name] * loss for name, loss in losses.items()) / sum(shares.values())
        return {"val_loss": mean} | {f"val_loss/{name}": loss for name, loss in losses.items()}

    def _count_targets(self, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
        """Each row's source and its number of targets, on the device."""
        device, targets = self.fabric.device, (batch.targets != IGNORE).sum(dim=1)
        return batch.sources.to(device, non_blocking=True), targets.to(device, non_blocking=True)

    def _sum_by_source(self, sources: torch.Tensor, targets: torch.Tensor, row_losses: torch.Tensor) -> torch.Tensor:
        """For each source, its loss and its number of targets on all devices."""
        own = sources == torch.arange(len(self.job.sources), device=row_losses.device)[:, None]
        return summed(torch.where(own[:, None], torch.stack([row_losses, targets]), 0).sum(dim=2))

    def _means(self, sums: torch.Tensor) -> dict[str, float]:
        pairs = zip(self.job.sources, sums.tolist(), strict=True)
        return {source.name: loss / count for source, (loss, count) in pairs if count}

    @torch.no_grad()
    def sample(self, new_tokens: int) -> str:
        """The model's way on from the start of a held-out sequence, or its reply to a held-out question."""
        batch = self.job.batches.read(self.job.batches.validation_picks(1)[:1], "val")
        first_reply = int((batch.targets[0] != IGNORE).nonzero()[0]) + 1
        tokens = batch.inputs[0, : first_reply if self.model.packed else 12].tolist()
        tokenizer, generator = self.job.tokenizer, torch.Generator().manual_seed(0)
        with torch.compiler.set_stance("force_eager"):
            for _ in range(min(new_tokens, self.job.settings.sequence_length - len(tokens))):
                logits = self.forward(torch.tensor([tokens], device=self.fabric.device))[0][0, : tokenizer.vocab_size]
                chances = (logits.float().cpu() / 0.8).nan_to_num().softmax(dim=0)
                tokens.append(self.fabric.broadcast(int(torch.multinomial(chances, 1, generator=generator))))
                if tokens[-1] == tokenizer.eos_id:
                    break
        return tokenizer.decode(tokens)
