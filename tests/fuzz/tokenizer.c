/* tokenizer.json, and then text through whatever loads. */
#include "target.h"

static const char READ[] =
    "local wick, bytes = ...\n"
    "local tok = require('wick.text.tokenizer').open(nil, bytes)\n"
    "local text = ' Hello  there,\\r\\n<mask> [X] fox e\\u{301}\\u{fb01} 12\\u{4f60}\\u{1f44d}'\n"
    "local ids = tok:encode(text, bytes:sub(-40):gsub('[\\128-\\255]', ''), {max_length = 60})\n"
    "local stream = tok:decode_stream()\n"
    "assert(utf8.len(tok:decode(ids), 1, -1), 'broken text\\n')\n"
    "for i = 1, math.min(#ids, 12) do assert(utf8.len(stream:step(ids[i])), 'broken step\\n') "
    "end\n";

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz_reading(READ, data, size);
  return 0;
}
