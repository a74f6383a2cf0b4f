--- Datasets.
local mnist = require "wick.data.mnist"

local data = {}

--- Handwritten digits, from the four standard files in `root`. `{train = false}` gives the test
--- set. The digit 0 is class 1.
---@param ... any `root, train = true`
---@return wick.ImageDataset
function data.MNIST(...) return mnist.open(mnist.DIGITS, ...) end

--- Pictures of clothes, from the four standard files in `root`, which defaults to the folder of
--- Debian's package `dataset-fashion-mnist`. `{train = false}` gives the test set.
---@param ... any `root, train = true`
---@return wick.ImageDataset
function data.FashionMNIST(...) return mnist.open(mnist.FASHION, ...) end

return data
