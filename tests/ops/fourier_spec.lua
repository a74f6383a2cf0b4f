local expect = require "tests.support.expect"
local testing = require "wick.testing"
local wick = require "wick"

local fft = wick.fft
local DOUBLE = { dtype = "float64" }

local tags = {}
for name in ("fft ifft rfft irfft stft"):gmatch "%S+" do
  tags["fft." .. name] = "#fft"
end
require("tests.support.samples").describe("fourier", tags)

local function close(a, b) testing.assert_close(a, b, { rtol = 0, atol = 1e-12 }) end

-- The transforms of unit impulses at the given offsets, as [offset, frequency, 2].
local function waves(offsets, n)
  local angles = (offsets:outer(wick.arange(n)) % n):double() * (-2 * math.pi / n)
  return wick.stack({ angles:cos(), angles:sin() }, -1)
end

describe("Fourier transforms", function()
  it("match the definition at every short length #fft", function()
    for n = 1, 80 do
      local impulses, spectra = wick.eye(n, DOUBLE), waves(wick.arange(n), n)
      local complex = wick.stack({ impulses, 0 * impulses }, -1)
      local half = spectra:narrow(2, 1, math.floor(n / 2) + 1)
      close(fft.fft(complex), spectra)
      close(fft.ifft(spectra), complex)
      close(fft.rfft(impulses), half)
      close(fft.irfft(half, n), impulses)
    end
  end)

  it("stay exact at long lengths, also prime ones", function()
    for _, n in ipairs { 4096, 2 * 3 * 5 * 7 * 11, 31 * 31, 2 * 1009, 20011 } do
      local offsets = wick.tensor({ 1, n - 7 }, { dtype = "int64" })
      local impulses = wick.arange(n):eq(offsets:unsqueeze(2)):double()
      close(fft.rfft(impulses), waves(offsets, n):narrow(2, 1, math.floor(n / 2) + 1))
      close(fft.ifft(waves(offsets, n)):select(3, 1), impulses)
    end
  end)

  it("take no signals, and pad empty ones", function()
    expect.equal(fft.rfft(wick.ones(0, 4)).shape, { 0, 3, 2 })
    expect.equal(fft.fft(wick.ones(0, 2), 3), wick.zeros(3, 2))
  end)

  it("are undone by istft, for signals of any length", function()
    local options = { window = wick.linspace(0.1, 3, 16, DOUBLE):sin(), hop_length = 4 }
    local program = wick.static.trace(
      function(x) return fft.istft(fft.stft(x, 16, options), 16, options) end,
      { wick.spec("x", { 2, "samples" }, "float64") }
    )
    for _, samples in ipairs { 20, 64 } do
      local x = wick.randn(2, samples, DOUBLE)
      close(program(x), x)
    end
  end)

  it("name wrong arguments", function()
    local x = wick.ones(4)
    expect.error(function() fft.fft(x) end, "fft.fft: input must be complex", "[4]")
    expect.error(function() fft.rfft(x, 0) end, "fft.rfft: the length of a transform", "got 0")
    expect.error(function() fft.rfft(x, 2 ^ 50) end, "from 1 to 2^40")
    expect.error(function() fft.ifft(wick.ones(3, 2), nil, 2) end, "dim 2")
    expect.error(function() fft.rfft2(x) end, "cannot transform 2 dims of real input [4]")
    expect.error(function() fft.stft(x, 8, { center = false }) end, "only 4 samples")
    expect.error(function() fft.stft(x, 4, { window = { 1, 1 } }) end, "must have the shape [4]")
    expect.error(function() fft.stft(x, 2) end, "hop_length must be positive")
    expect.error(function() fft.istft(wick.ones(3, 3, 2), 4, 5) end, "leave samples uncovered")
  end)
end)
