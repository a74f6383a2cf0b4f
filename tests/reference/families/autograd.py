"""Gradients through in-place ops, views and shared values. Each is stated in Lua and in Python."""

import torch
from samples import const, rand, sample

x, y, row, scalar = rand(3, 3), rand(3, 3), rand(3), rand()


def case(name: str, lua: str, python: str, *args: object) -> None:
    """Both bodies get `a`, a copy of the first argument that they may change, and `b`."""

    def run(a: torch.Tensor, b: torch.Tensor) -> object:
        scope = {"a": a.clone(), "b": b, "torch": torch}
        exec(python, scope)
        return scope.get("r", scope["a"])

    body = f"function(a, b) a = a:clone(); local r; {lua}; return r or a end"
    sample(f"{name} = {body}", *args).ref(run)


case("fan_out", "r = a * a + a:sin() * b + b", "r = a * a + a.sin() * b + b", x, row)
case("fan_out", "r = {a * b, a + b, a}", "r = [a * b, a + b, a]", x, y)
case("fan_out", "r = a * a:detach() * b", "r = a * a.detach() * b", const(x), y)

case("in_place", "a:mul_(b):add_(1):mul_(b)", "a.mul_(b).add_(1).mul_(b)", x, row)
case("in_place", "a:mul_(a):sub_(b)", "a = a * a - b", x, scalar)
case("in_place", "a:sigmoid_(); r = a * b", "r = a.sigmoid_() * b", x, y)
case("in_place", "a:add_(b:exp())", "a.add_(b.exp())", const(x), y)
case("in_place", "r = a + b; a:zero_(); r = r + a", "r = a + b; r = r + a.zero_()", x, y)
case("in_place", "wick.mul(b, b, {out = a})", "a.copy_(b * b)", x, y)

for first in (x, const(x)):
    case("write_to_view", "a[2] = b * b", "a[1] = b * b", first, row)
    case("write_to_view", "a[{{}, 3}]:mul_(b)", "a[:, 2].mul_(b)", first, row)
    case("write_to_view", "a:t()[1]:add_(b)", "a.t()[0].add_(b)", first, row)
    case("write_to_view", "a[{{1, 3, step = 2}, {2, 3}}] = b", "a[::2, 1:] = b", first, scalar)
    case("view_after_write", "r = a[2]; a:mul_(b)", "r = a[1]; a.mul_(b)", first, y)
    case("view_after_write", "r = a:t(); a[1] = b", "r = a.t(); a[0] = b", first, row)
case("write_to_view", "a[{2, 2}] = 0; r = a * b", "a[1, 1] = 0; r = a * b", x, y)
case("write_to_view", "a:set(1, 3, 5); r = a * b", "a[0, 2] = 5; r = a * b", x, y)
case("write_to_view", "a[1] = {1, 2, 3}", "a[0] = torch.tensor([1, 2, 3])", x, const(y))
case(
    "write_to_view",
    "for i = 1, 3 do a[i] = b * i end",
    "for i in range(3): a[i] = b * (i + 1)",
    x,
    row,
)
case("write_to_view", "a[{{2, 1}}] = b; r = a * b", "a[1:1] = b; r = a * b", x, row)

LUA, PYTHON = "r = a[{{}, 2}]; a[2]:mul_(b)", "r = a[:, 1]; a[1].mul_(b)"
case("view_after_write", LUA, PYTHON, x, row)
LUA, PYTHON = "r = a[1]:expand(2, 3); a:mul_(b)", "r = a[0].expand(2, 3); a.mul_(b)"
case("view_after_write", LUA, PYTHON, x, y)
LUA, PYTHON = "r = a[1]; r:mul_(b); r = r * a", "r = a[0]; r.mul_(b); r = r * a"
case("view_after_write", LUA, PYTHON, x, row)

# PyTorch refuses these, or reads what it has just written, so it is given the meaning instead.
case("overlap", "a:add_(a:t()):mul_(b)", "a = (a + a.t()) * b", x, y)
case("overlap", "a[{{2, 3}}] = a[{{1, 2}}]; r = a * b", "r = a[[0, 0, 1]] * b", x, y)
case("overlap", "a:mul_(a[1]):add_(b)", "a = a * a[0] + b", x, row)
case("overlap", "a[1]:mul_(a[2]):mul_(b)", "a = torch.cat([a[:1] * a[1] * b, a[1:]])", x, row)
