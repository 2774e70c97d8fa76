from torch.overrides import TorchFunctionMode


class LargestTensor(TorchFunctionMode):
    """Records the most entries of any tensor that torch makes inside the block."""

    entries = 0

    def __torch_function__(self, function, types, args=(), kwargs=None):
        result = function(*args, **(kwargs or {}))
        if hasattr(result, "numel") and hasattr(result, "shape"):
            self.entries = max(self.entries, result.numel())
        return result
