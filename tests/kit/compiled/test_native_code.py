"""Functions that are really compiled: their results, and the cache that holds them."""

import pytest
import torch
from torch import nn

from rlplug.kit.compiled import Native, UncapturableError, cache
from rlplug.runs.process import repeatable_arithmetic, torch_threads


def crowded_embedding():
    """Many rows add to few gradients, which two threads would do in no fixed order."""
    torch.manual_seed(0)
    table, index = nn.Embedding(4, 256), torch.randint(4, (4096,))
    wide, goal = nn.Linear(256, 256), torch.randn(4096, 256)
    weights = [table.weight, *wide.parameters()]
    optimizer = torch.optim.SGD(weights, torch.tensor(0.5))

    def update():
        (wide(table(index)) - goal).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()

    return weights, optimizer, update


def test_an_embedding_and_a_wide_layer_on_two_threads_repeat_exactly_and_match_eager():
    def trained(*, compiled):
        weights, optimizer, step = crowded_embedding()
        if compiled:
            step = Native({"update": step}, [optimizer], []).steps["update"]
        for _ in range(5):
            step()
        return weights

    with torch_threads(2), repeatable_arithmetic():
        first = trained(compiled=True)
        for _ in range(3):
            torch.testing.assert_close(trained(compiled=True), first, rtol=0, atol=0)
        torch.testing.assert_close(trained(compiled=False), first, rtol=1e-4, atol=1e-5)
    assert not torch.equal(first[0], crowded_embedding()[0][0])


def test_what_follows_a_wide_layer_keeps_its_meaning():
    torch.manual_seed(0)
    layers, x = [nn.Linear(128, 128) for _ in range(6)], torch.randn(256, 128)
    endings = [nn.LeakyReLU(0.3), nn.GELU("tanh"), nn.ReLU6(), nn.SiLU(), x.sub, lambda y: y - x]
    results = torch.zeros(len(layers), *x.shape)

    @torch.no_grad()
    def act():
        results.copy_(torch.stack([end(f(x)) for f, end in zip(layers, endings, strict=True)]))

    Native({"act": act}, [], [x]).steps["act"]()
    compiled = results.clone()
    act()
    torch.testing.assert_close(compiled, results, rtol=1e-4, atol=1e-5)


def doubler():
    x = torch.ones(3)
    return x, Native({"update": lambda: x.mul_(2)}, [], [x]).steps["update"]


def test_the_cache_needs_no_compiler_and_a_damaged_entry_is_never_run(tmp_path, monkeypatch):
    monkeypatch.setenv("RLPLUG_CACHE", str(tmp_path))
    doubler()
    monkeypatch.setenv("CXX", str(tmp_path / "no-compiler"))
    x, step = doubler()
    step()
    assert x.tolist() == [2, 2, 2]

    (package,) = cache.folder().iterdir()
    content = bytearray(package.read_bytes())
    content[len(content) // 2] ^= 0xFF
    package.write_bytes(content)
    with pytest.raises(UncapturableError, match=r"no C\+\+ compiler"):
        doubler()
