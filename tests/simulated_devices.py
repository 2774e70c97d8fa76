"""GPUs that are only a mark on CPU memory, under CUDA's rules: no mixing of devices, and no NumPy view.

That finds tensors which are in the wrong place. It shows nothing of kernels, memory or speed.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

CPU = torch.device("cpu")
OF_THE_FIRST = ("expand_as", "view_as", "reshape_as", "copy_", "_has_compatible_shallow_copy_type", "__set__", "new_")
"""These take the device of their first argument, whatever the others'."""


def place_of(tensor):
    return getattr(tensor.untyped_storage(), "place", CPU) if tensor.layout == torch.strided else CPU


def _placed(tensor, device):
    if isinstance(tensor, torch.Tensor) and device.type == "cuda":
        tensor.untyped_storage().place = device
    return tensor


def _device(name):
    device = torch.device("cuda", name) if isinstance(name, int) else torch.device(name)
    return torch.device("cuda", device.index or 0) if device.type == "cuda" else device


def _tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, torch.Tensor)]


class SimulatedDevices(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = dict(kwargs or {}), getattr(function, "__name__", "")
        if name == "__get__":
            return _attribute(function, args[0])
        if name in ("numpy", "__array__") and place_of(args[0]) != CPU:
            raise TypeError(f"A tensor on {place_of(args[0])} has no NumPy view.")
        if name in ("to", "cpu", "type_as"):
            return _moved(function, args, kwargs)
        if kwargs.get("device") is not None and name != "_parse_to":
            return _made(function, args, kwargs)
        return _computed(function, args, kwargs)


def _attribute(getter, tensor):
    name, place = getattr(getter.__self__, "__name__", ""), place_of(tensor)
    simulated = {"device": place, "is_cuda": True, "is_cpu": False} if place != CPU else {}
    return simulated[name] if name in simulated else _placed(getter(tensor), place)


def _moved(function, args, kwargs):
    tensor, *others = args
    if function.__name__ == "cpu":
        device, dtype = CPU, None
    elif others and isinstance(others[0], torch.Tensor):
        device, dtype = place_of(others[0]), others[0].dtype
    else:
        device, dtype, *_ = torch._C._nn._parse_to(*others, **{k: v for k, v in kwargs.items() if k != "copy"})
    device = place_of(tensor) if device is None else _device(device)
    if device.type == "meta" or tensor.is_meta:
        return function(*args, **kwargs)
    is_copied = device != place_of(tensor) or kwargs.get("copy", False)
    return _placed(tensor.to(dtype or tensor.dtype, copy=is_copied), device)


def _made(function, args, kwargs):
    device = _device(kwargs["device"])
    made = function(*args, **kwargs | {"device": device if device.type == "meta" else CPU})
    is_shared = any(made is tensor for tensor in _tensors(args)) and place_of(made) != device
    return _placed(made.clone() if is_shared else made, device)


def _computed(function, args, kwargs):
    name, given = getattr(function, "__name__", ""), _tensors((args, kwargs))
    operands = given[:1] if name.startswith(OF_THE_FIRST) else given
    if name in ("__getitem__", "__setitem__", "index_put_"):
        operands = [args[0], *(index for index in _tensors(args[1]) if place_of(index) != CPU)]
    places = {place_of(tensor) for tensor in operands if tensor.ndim or place_of(tensor) != CPU}
    if len(places) > 1:
        raise RuntimeError(f"{name} got tensors on {sorted(map(str, places))}.")
    found, stored = function(*args, **kwargs), {tensor.untyped_storage()._cdata for tensor in given if places - {CPU}}
    for tensor in _tensors(found) if places - {CPU} else ():
        if tensor.untyped_storage()._cdata not in stored:
            _placed(tensor, *places)
    return found
