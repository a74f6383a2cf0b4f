/* MXNet's symbol files, with parameters for the names in the fixtures. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local SHAPES = {\n"
    "  {'^conv0_w', {4, 2, 3, 3}}, {'^conv0', {4}}, {'^batchnorm', {4}}, {'^dense0_w', {3, 4}},\n"
    "  {'^dense0', {3}}, {'^bn_', {3}}, {'^fc_w', {2, 3}}, {'^cube', {2, 3, 4}},\n"
    "  {'^image', {2, 2, 4, 4}}, {'^ids', {2, 3}}, {'^rnn', {64}}, {'conv.*_w', {2, 2, 3, 3}},\n"
    "  {'_weight', {2, 12}}, {'_', {2}}, {'^lengths', {2}}, {'^[xyuh]', {2, 4}}}\n"
    "local params = setmetatable({}, {__index = function(made, name)\n"
    "  for _, row in ipairs(SHAPES) do\n"
    "    if name ~= 1 and name:find(row[1]) then\n"
    "      made[name] = wick.ones(row[2])\n"
    "      return made[name]\n"
    "    end\n"
    "  end\n"
    "end})\n"
    "local load = require('wick.io.mxnet.symbol').load\n"
    "require('wick.io.source').read('read_mxnet', nil, bytes, load, params, {}, {})\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
