"""Under FSDP a device holds a slice of each tensor. These two functions let other code ignore that."""

from torch import Tensor
from torch.distributed.tensor import DTensor, distribute_tensor


def whole(tensor: Tensor) -> Tensor:
    """All of the tensor. Every device must ask at the same time."""
    return tensor.full_tensor() if isinstance(tensor, DTensor) else tensor


def sliced_like(values: Tensor, weight: Tensor) -> Tensor:
    """This device's part of `values`, which every device has whole."""
    if not isinstance(weight, DTensor) or values.shape != weight.shape:
        return values
    return distribute_tensor(values, weight.device_mesh, weight.placements, src_data_rank=None)
