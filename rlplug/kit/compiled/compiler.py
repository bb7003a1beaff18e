"""A script that compiles one tape with AOTInductor: `compiler.py PACKAGE < JOB`.

It imports nothing of rlplug, and its text is part of the cache key.
"""

import json
import os
import shutil
import signal
import sys
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

aten = torch.ops.aten

_OPTIONS = {
    "fallback_random": True,  # draw the same numbers as eager code, from torch's generator
    "compile_threads": 1,
    "cpp.vec_isa_ok": True,  # trust the processor's flags: trial builds for each take 7 seconds
    "cpp.enable_floating_point_contract_flag": "fast",  # fused multiply-adds
}
_THIN = 4  # a product this narrow is quicker as part of a fused loop than as a library call
_LARGE = 2**21  # multiplications from which oneDNN repays its 10 microseconds a call


class Products(torch.overrides.TorchFunctionMode):
    """Sends each matrix product the quickest way for its shape."""

    def __init__(self) -> None:
        super().__init__()
        # On AMD processors torch's default, MKL, leaves AVX-512 unused and takes twice as long.
        processor = torch.cpu.get_capabilities()
        self.onednn = processor.get("avx512_f") and "AMD" in processor["cpu_name"]

    def __torch_function__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        if func in (aten.mm.default, aten.addmm.default) and not kwargs:
            *bias, left, right = args
            (rows, inner), columns = left.shape, right.shape[1]
            thin = _THIN if max(inner, columns) > 128 else 2
            # Few rows suit a loop only if `right` is read along its memory, as in a gradient.
            if min(inner, columns) <= thin or (rows <= thin and right.stride(1) == 1):
                return sum(bias, (left[:, :, None] * right).sum(1))
            plain = left.dtype == torch.float32 and all(term.shape == (columns,) for term in bias)
            if self.onednn and plain and rows * inner * columns >= _LARGE:
                return torch.ops.mkldnn._linear_pointwise.default(
                    left, right.t(), bias[0] if bias else None, "none", [], ""
                )
        return func(*args, **(kwargs or {}))


def adjust_lowerings() -> None:
    from torch._inductor import ir, lowering, mkldnn_ir

    def linear(
        x: Any, weight: Any, bias: Any, activation: str, scalars: Any, algorithm: str
    ) -> Any:
        """Inductor's own lowering takes only constant weights, and copies transposed ones."""
        kernel: Any = mkldnn_ir.LinearUnary
        x, weight = kernel.require_contiguous(kernel.realize_input(x)), kernel.realize_input(weight)
        weight.freeze_layout()
        layout = ir.FixedLayout(
            x.get_device(), x.get_dtype(), [x.get_size()[0], weight.get_size()[0]]
        )
        tensors = [x, weight]
        constants: list[Any] = [activation, scalars or [-1], algorithm]
        if bias is None:
            constants.insert(0, None)
        else:
            tensors.append(kernel.require_contiguous(kernel.realize_input(bias)))
        return ir.TensorBox.create(kernel(layout, tensors, constants))

    def linear_then(x: Any, other: Any, weight: Any, bias: Any, operator: str) -> Any:
        """Inductor folds a following sum or difference into the product, and this parts them."""
        return table[getattr(aten, operator).Tensor](linear(x, weight, bias, "none", [], ""), other)

    def scalars_once(lower: Callable[..., Any]) -> Callable[..., Any]:
        """Left alone, Inductor works out Adam's beta ** step again for every 16 weights."""

        def lower_and_store(*args: Any, **kwargs: Any) -> Any:
            result = lower(*args, **kwargs)
            if result.get_numel() == 1:
                result.realize()
            return result

        return lower_and_store

    table: Any = lowering.lowerings
    if torch.backends.mkldnn.is_available():
        table[torch.ops.mkldnn._linear_pointwise.default] = linear
        table[torch.ops.mkldnn._linear_pointwise.binary] = linear_then
    for costly in (aten.pow.Scalar, aten.pow.Tensor_Scalar, aten.exp.default, aten.div.Tensor):
        table[costly] = scalars_once(table[costly])


def build(job: dict[str, Any], package: str) -> None:
    from torch._inductor import aoti_compile_and_package, cpp_builder

    try:
        cpp_builder.get_cpp_compiler()
    except RuntimeError:
        sys.exit("there is no C++ compiler (install g++ or clang++, or name one in CXX)")
    names: dict[str, Any] = {"ops": torch.ops, "torch": torch}
    exec(job["source"], names)  # written by `tape.record`, in the parent process

    class Step(torch.nn.Module):
        def forward(self, *inputs: Tensor) -> Any:
            with Products():
                return names["step"](*inputs)

    inputs = tuple(
        torch.empty_strided(shape, strides, dtype=getattr(torch, dtype))
        for shape, strides, dtype in job["inputs"]
    )
    adjust_lowerings()
    torch.set_num_threads(job["threads"])
    torch.use_deterministic_algorithms(True)  # else atomic adds make two-thread runs differ
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    with torch.no_grad():
        program = torch.export.export(Step(), inputs)
        aoti_compile_and_package(program, package_path=package, inductor_configs=dict(_OPTIONS))


def stop_with_parent(scratch: Path) -> None:
    """Standard input closes when the run ends, even by SIGKILL. Take the C++ compiler along."""
    os.read(0, 1)
    shutil.rmtree(scratch, ignore_errors=True)
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    requested = json.loads(sys.stdin.readline())
    scratch = Path(sys.argv[1]).parent
    threading.Thread(target=stop_with_parent, args=[scratch], daemon=True).start()
    # A folder of its own: Inductor's shared one can be left damaged by a kill, and only grows.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(scratch / "inductor")
    try:
        build(requested, sys.argv[1])
    except Exception as error:
        first_line = str(error).strip().partition("\n")[0]
        sys.exit(f"compiling failed with {type(error).__name__}: {first_line}")
    os._exit(0)
