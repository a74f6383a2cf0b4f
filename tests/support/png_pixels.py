"""Prints the bytes of an 8-bit RGB PNG's pixels, by the standard and without libpng."""

import struct
import sys
import zlib
from pathlib import Path

data = Path(sys.argv[1]).read_bytes()
width, height, *kind = struct.unpack(">IIBBBBB", data[16:29])
assert kind == [8, 2, 0, 0, 0]
at, packed = 8, b""
while at < len(data):
    end = at + 8 + int.from_bytes(data[at : at + 4], "big")
    assert zlib.crc32(data[at + 4 : end]) == int.from_bytes(data[end : end + 4], "big")
    if data[at + 4 : at + 8] == b"IDAT":
        packed += data[at + 8 : end]
    at = end + 4

filtered = iter(zlib.decompress(packed))
above = [0] * (3 * width + 3)
for _ in range(height):
    method, row = next(filtered), [0, 0, 0]
    for i in range(3 * width):
        left, up, corner = row[i], above[i + 3], above[i]
        near = [left, up, corner]
        distances = [abs(left + up - corner - value) for value in near]
        guess = [0, left, up, (left + up) // 2, near[distances.index(min(distances))]][method]
        row.append((next(filtered) + guess) % 256)
    sys.stdout.buffer.write(bytes(row[3:]))
    above = row
