"""Checks `_step`, `_reset` and `_wait` of one of the kit's libraries, on the device's memory.

With the device `cpu`, ordinary memory stands for the device's and for pinned memory.
"""

import ctypes
import json
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from kit_cases import Case
from kit_library import ERROR_LENGTH, Library, measure_error, pack


def check_stream(folder: Path, case: Case, steps: int, device: str) -> float:
    """Return the largest error. The case is a GRU, so `net_state` is one array."""
    inputs = case.make_inputs(steps)
    first = case.solve(inputs | {"h0": 0 * inputs["h0"]})
    second = case.solve(inputs | {"h0": first["hn"]})
    x, lengths, state = (torch.tensor(value, device=device) for value in inputs.values())
    y, too_long = torch.empty(first["y"].shape, device=device), lengths + steps
    library = Library(folder, case)
    code = library.code
    size = code.net_workspace_size(pack([0, 0, steps]))
    workspace = torch.empty(size, dtype=torch.uint8, device=device)
    # The default stream, which is also PyTorch's.
    context = library.make_context(workspace.data_ptr(), size)

    def step(name: str, *tensors: torch.Tensor) -> None:
        at_state, at_x, at_lengths, at_y = (tensor.data_ptr() for tensor in tensors)
        fields = pack([at_x, at_lengths, steps]), pack([at_y])
        library.check(code[name](ctypes.c_void_p(at_state), *fields, context))

    def reset(tensor: torch.Tensor) -> None:
        library.check(code.net_reset(ctypes.c_void_p(tensor.data_ptr())))

    def reset_without_context(tensor: torch.Tensor) -> None:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(reset, tensor).result()

    def advance() -> dict[str, torch.Tensor]:
        step("net_step", state, x, lengths, y)
        library.check(code.net_wait(context))
        return {"y": y, "hn": state}

    def measure(outputs: dict[str, torch.Tensor], is_first: bool) -> float:
        arrays = {name: tensor.cpu().numpy() for name, tensor in outputs.items()}
        return measure_error(arrays, first if is_first else second)

    reset(state)
    errors = [measure(advance(), is_first=True)]
    step("net_step", state, x, too_long, y)
    if code.net_wait(context) != ERROR_LENGTH:
        raise RuntimeError("the wait missed a bad length")
    # That failure must have left the state as it was.
    errors.append(measure(advance(), is_first=False))
    reset_without_context(state)
    errors.append(measure(advance(), is_first=True))

    for pinned in (False, device == "cuda"):
        on_host = {"y": torch.ones(y.shape), "hn": torch.ones(state.shape, pin_memory=pinned)}
        reset_without_context(on_host["hn"])
        step("net_step_host", on_host["hn"], x.cpu(), lengths.cpu(), on_host["y"])
        errors.append(measure(on_host, is_first=True))
    library.close()
    return max(errors)


def main() -> None:
    _, folder, steps, device, fields = sys.argv
    print(f"{check_stream(Path(folder), Case(**json.loads(fields)), int(steps), device):.1e}")


if __name__ == "__main__":
    main()
