"""The compiled step: a plain PyTorch function, run as one native call.

`tape` records it, `python_state` checks that nothing was frozen, `cache` has `compiler` build it
with AOTInductor, and `native` ties these together. All private torch calls are in this package.
"""

from rlplug.kit.compiled.native import Native, Step
from rlplug.kit.compiled.tape import UncapturableError

__all__ = ["Native", "Step", "UncapturableError"]
