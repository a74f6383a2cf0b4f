local close = require("wick.testing").assert_close
local expect = require "tests.support.expect"
local refused = require("tests.support.files").refused
local wick = require "wick"

require("tests.support.samples").describe("attention", {
  ["nn.add_position_encoding"] = "#position_encoding",
  ["nn.bilinear"] = "#bilinear",
  ["nn.linear"] = "#linear",
  ["nn.multihead_matmul"] = "#multihead_matmul",
  ["nn.rotary_embedding"] = "#modern_layers",
  ["nn.scaled_dot_product_attention"] = "#attention",
})

local nn = wick.nn
local attend = nn.scaled_dot_product_attention

describe("attention", function()
  local threads = wick.get_num_threads()
  before_each(function() wick.manual_seed(1) end)
  after_each(function() wick.set_num_threads(threads) end)

  it("matches the definition on long sequences, in threads", function()
    wick.set_num_threads(3)
    local q, k, v = wick.randn(2, 4, 151, 9), wick.randn(2, 2, 203, 9), wick.randn(2, 2, 203, 5)
    local mask, shared =
      wick.randn(2, 1, 151, 203), wick.tensor({ 1, 1, 2, 2 }, { dtype = "int64" })
    local scores = q:double():matmul(k:double():index_select(2, shared):transpose(3, 4)) / 3 + mask
    for _, is_causal in ipairs { false, true } do
      if is_causal then scores = scores + wick.full({ 151, 203 }, -math.huge):triu(1) end
      local expected = scores:softmax(-1):matmul(v:double():index_select(2, shared)):float()
      assert(
        attend(q, k, v, mask, 0, is_causal, { enable_gqa = true }):allclose(expected, 1e-5, 1e-5)
      )
    end
  end)

  it("does not overflow in 16 bits", function()
    local x = wick.tensor({ { 300, 300 }, { -300, 300 } }, { dtype = "float16" })
    expect.equal(attend(x, x, x), x)
  end)

  it("drops weights while training, and not in a program's copy for testing", function()
    local q, eye = wick.randn(40, 4), wick.eye(40)
    local program = wick.static.trace(function(x) return attend(x, x, eye, nil, 0.25) end, { q })
    local weights, dropped = attend(q, q, eye), program(q)
    close(dropped, weights * dropped:ne(0) / 0.75)
    close(dropped:eq(0):float():mean():item(), 0.25, { rtol = 0, atol = 0.05 })
    close(program:clone { for_test = true }(q), weights)
  end)

  it("has rotary scores that depend only on the distance", function()
    local x = wick.randn(2, 8)
    local near, far = nn.rotary_embedding(x, { 1, 4 }), nn.rotary_embedding(x, { 1000001, 1000004 })
    close(far[1]:dot(far[2]), near[1]:dot(near[2]))
  end)

  it("refuses bad arguments", function()
    local x, y = wick.ones(4, 3, 2), wick.ones(3, 3, 2)
    refused({ "scaled_dot_product_attention: ", "enable_gqa lets" }, attend, x, y, y)
    refused({ "must be a multiple of those of key" }, attend, x, y, y, { enable_gqa = true })
    refused({ "last dims of query" }, attend, x, wick.ones(3, 3), x)
    refused({ "equally long" }, attend, x, x, wick.ones(2, 2))
    refused({ "one dtype" }, attend, x, x:double(), x)
    refused(
      { "attn_mask [2, 3] does not fit the scores [4, 3, 3]" },
      attend,
      x,
      x,
      x,
      wick.ones(2, 3)
    )
    refused({ "attn_mask must be bool or floating-point" }, attend, x, x, x, wick.ones(3):long())
    refused({ "dropout_p must be between" }, attend, x, x, x, nil, 2)
    refused({ "rotary_embedding: ", "positions start at 1" }, nn.rotary_embedding, x, { 0, 1, 2 })
    refused({ "positions [2] must broadcast" }, nn.rotary_embedding, x, { 1, 2 })
    refused({ "must be even" }, nn.rotary_embedding, x, { rotary_dim = 1 })
    refused({ "must be even" }, nn.add_position_encoding, wick.ones(2, 3))
    refused({ "in 3 heads" }, nn.multihead_matmul, x, wick.ones(2, 2), 3)
    refused(
      { "bilinear: ", "differ only in their last dim" },
      nn.bilinear,
      x,
      y,
      wick.ones(1, 2, 2)
    )
  end)
end)

describe("a Transformer", function()
  it("traces with free batches and lengths", function()
    local net = nn.Transformer(4, 2, 1, 2, 3, { batch_first = true }):eval()
    local function run(src, tgt, padding)
      local future = nn.Transformer.generate_square_subsequent_mask(tgt:size(2))
      return net(
        nn.add_position_encoding(src),
        nn.rotary_embedding(tgt),
        { tgt_mask = future, src_key_padding_mask = padding }
      )
    end
    local program = wick.static.trace(run, {
      wick.spec("src", { "n", "s", 4 }),
      wick.spec("tgt", { "n", "t", 4 }),
      wick.spec("padding", { "n", "s" }, "bool"),
    })
    for _, n in ipairs { 1, 3 } do
      local src, tgt, padding =
        wick.randn(n, n + 1, 4), wick.randn(n, 5, 4), wick.rand(n, n + 1):lt(0.3)
      close(program(src, tgt, padding), run(src, tgt, padding))
    end
  end)

  it("drops only while training, and stacks copies of a layer", function()
    local layer, x = nn.TransformerEncoderLayer(4, 2, 8, 0.5), wick.randn(5, 4)
    local net = nn.TransformerEncoder(layer, 2)
    assert(#net:parameters() == 2 * #layer:parameters() and not net(x):equal(net(x)))
    layer:eval()
    expect.equal(net:eval()(x), layer(layer(x)))
  end)

  it("gives zero weights to a query that sees no key", function()
    local attention, x = nn.MultiheadAttention(4, 2), wick.randn(2, 4)
    local output, weights = attention(x, x, x, wick.tensor { true, true })
    expect.equal({ output, weights }, { wick.zeros(2, 4), wick.zeros(2, 2) })
  end)

  it("names what does not fit", function()
    local attention, x = nn.MultiheadAttention(4, 2), wick.ones(3, 2, 4)
    refused({ "embed_dim must be a multiple of num_heads" }, nn.MultiheadAttention, 4, 3)
    refused({ "MultiheadAttention: argument key is missing" }, attention, x)
    refused({ "key must be [length, 2, 4]" }, attention, x, wick.ones(3, 1, 4), x)
    refused({ "value must be [3, 2, 4]" }, attention, x, x, wick.ones(2, 2, 4))
    refused({ "key_padding_mask must be [2, 3]" }, attention, x, x, x, wick.ones(3, 2))
    refused(
      { "attn_mask must be [4, 3, 3]" },
      attention,
      x,
      x,
      x,
      { attn_mask = wick.ones(2, 3, 3) }
    )
    refused({ "activation must be" }, nn.TransformerEncoderLayer, 4, 2, { activation = "swish" })
    refused(
      { "encoder_layer must be a module" },
      nn.TransformerEncoder,
      nn.TransformerEncoderLayer,
      2
    )
  end)
end)
