"""Prints each element of an SVG file as a Lua table. Embedded PNGs go to embedded-N.png."""

import base64
import sys
from pathlib import Path
from xml.etree import ElementTree


def literal(text):
    return '"' + "".join(f"\\{byte:03d}" for byte in text.encode()) + '"'


images = 0
print("return {")
for element in ElementTree.parse(sys.argv[1]).iter():
    fields = {"tag": element.tag.split("}")[1], "text": element.text or "", **element.attrib}
    link = fields.pop("{http://www.w3.org/1999/xlink}href", None)
    if link:
        images += 1
        data = base64.b64decode(link.removeprefix("data:image/png;base64,"), validate=True)
        Path(f"embedded-{images}.png").write_bytes(data)
    print("{", *(f"[{literal(key)}] = {literal(value)}," for key, value in fields.items()), "},")
print("}")
