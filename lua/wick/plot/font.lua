--- A font of strokes, for PNG files. It has ASCII, the accents of western Europe and a few signs.
local font = {}

-- A glyph is strokes between commas. A point is its x in base 36, and a letter for its y: "e" is the
-- baseline, "o" the top of an x and "s" of a capital. A capital letter marks a point that only
-- pulls the curve, as in a quadratic spline.
local OUTLINES = [[
! 0s0i,0e0e  " 0s0o,3s3o  # 4s2e,8s6e,1n9n,0i8i  $ 8q6S4s0S0M8K8E4e1E0g,4u4c
% 2s5S5M0M0S2s,akdKdE8E8Kak,bs2e  & be3n1Q3S7S8P5m0J0E4e8Eak  ' 0s0o  ( 3t0P0k0F3b  ) 0t3P3k3F0b
* 3s3m,0r6n,0n6r  + 0k8k,4o4g  , 1f1e0b  - 0j5j  . 0e1e1f0f0e  / 5s0d  0 4s8S8l8E4e0E0l0S4s  1 1p5s5e
2 0q1S4s8S8o8M5j0e8e  3 0r2S4s8S8p8L3l8L8i8E4e1E0f  4 6e6s0i8i  5 7s1s0l2M4m8M8i8E4e1E0f
6 7r6S4s0S0k0E4e8E8i8M4m1M0j  7 0s8s3e  8 4l0L0S8S8L4l0L0E8E8L4l  9 1f2E4e8E8m8S4s0S0o0K4k7K8n
: 0e0f,0m0n  ; 1f1e0b,1m1n  < 8o0k8g  = 0m8m,0i8i  > 0o8k0g  ? 0q1S4s7S7O3L3i,3e3e
@ an9g,9m8O4N3G7G9i9FeGeMdS7s0R0j0B7b9Bbc  A 0e5sae,2i8i  B 0l5l9L9S5s0s0e5eaEaL5l
C aq9S6s0S0l0E6e9Eag  D 0s0e4eaEalaS4s0s  E 8s0s0e8e,0l7l  F 8s0s0e,0l7l
G aq9S6s0S0l0E6e9Ebgbk6k  H 0s0e,asae,0lal  I 0s0e  J 6s6i6E3e0E0h  K 0s0e,9s0j,3m9e  L 0s0e8e
M 0e0s6ecsce  N 0e0saeas  O 6scSclcE6e0E0l0S6s  P 0e0s5s9S9K5k0k  Q 6scSclcE6e0E0l0S6s,7hcc
R 0e0s5s9S9L5l0l,5l9e  S 9q7S4s0S0M9K9E4e1E0g  T 0sas,5s5e  U 0s0j0E5eaEajas  V 0s5eas
W 0s4e8scegs  X 0sae,as0e  Y 0s5kas,5k5e  Z 0s9s0e9e  [ 3t0t0b3b  \ 0s5d  ] 0t3t3b0b  ^ 0n3s6n
_ 0b8b  ` 0t2q  a 1n2O4o7O7l7e,7k4k0K0h0E3e6E7g  b 0s0e,0m1O4o8O8j8E4e1E0g  c 7n6O4o0O0j0E4e6E7f
d 8s8e,8m7O4o0O0j0E4e7E8g  e 0j8j8O4o0O0j0E4e6E7f  f 5s2S2p2e,0o5o
g 8o8e8A4a2A1b,8m7O4o0O0j0E4e7E8g  h 0s0e,0m1O4o7O7l7e  i 0o0e,0s0r  j 2o2d2A0a,2s2r
k 0s0e,7o0i,2k7e  l 0s0e  m 0o0e,0m1O3o6O6l6e,6l7O9ocOclce  n 0o0e,0m1O4o7O7l7e
o 4o8O8j8E4e0E0j0O4o  p 0o0a,0m1O4o8O8j8E4e1E0g  q 8o8a,8m7O4o0O0j0E4e7E8g  r 0o0e,0l1O4o
s 6n5O3o0O0K7J7E3e1E0f  t 2r2h2E5e,0o5o  u 7o7e,0o0h0E3e6E7g  v 0o4e8o  w 0o3e6o9eco  x 0o7e,7o0e
y 0o4e,8o3c2A0a  z 0o7o0e7e  { 4t2T2q2K0k2K2e2B4b  | 0t0b  } 0t2T2q2K4k2K2e2B0b  ~ 0j2N6H8l
µ 0o0a,7o7e,0h0E3e6E7g  μ 0o0a,7o7e,0h0E3e6E7g  ° 2s4S4O0O0S2s  ± 0l8l,4p4h,0e8e  × 0n7g,7n0g
² 0r1T5S4P0m5m  − 0k8k  – 0j9j  — 0jgj  ’ 1s1r0o  ß 0e0o0S7S7M3l8L8E3e  α 9o7E0E0O7O9e
β 0a0o0S7S7M3m8M8E2E0g  ε 7n5O0O0J4j0J0E5E7f  η 0o0e,0m1O4o7O7l7a  θ 4s8S8E0E0S4s,0l8l
λ 1s3S4o8e,4o0e  π 0o9o,2o2e,7o7e  σ ao4o0O0E8E8N4o  Δ 0e5sae0e  ı 0o0e  ¸ 1e1c3B0a
´ 0r2t  ˋ 0t2r  ˆ 0r2t4r  ˜ 0r1U4Q5t  ¨ 0r0s,4r4s  ˚ 2u4U4Q0Q0U2u  □ 1e1sdsde1e
]]

-- For each accent, the letters that have it, each followed by its plain form.
local ACCENTED = {
  ["´"] = "áaéeíıóoúuýyÁAÉEÍIÓOÚUÝY",
  ["ˋ"] = "àaèeìıòoùuÀAÈEÌIÒOÙU",
  ["ˆ"] = "âaêeîıôoûuÂAÊEÎIÔOÛU",
  ["˜"] = "ãañnõoÃAÑNÕO",
  ["¨"] = "äaëeïıöoüuÿyÄAËEÏIÖOÜU",
  ["˚"] = "åaÅA",
  ["¸"] = "çcÇC",
}

local CHARACTER = "[^\128-\191][\128-\191]*"
local EM, SPACING, CURVE_STEPS = 20, 3.7, 4

---@param lines number[][] gets `{x1, y1, x2, y2}`
---@param stroke string
---@return number the greatest x
local function add_stroke(lines, stroke)
  local points, right = {}, 0
  for x, y in stroke:gmatch "(.)(.)" do
    points[#points + 1] = { tonumber(x, 36), y:byte() % 32 - 5, pulls = y:byte() < 97 }
    right = math.max(right, points[#points][1])
  end
  local pen = points[1]
  local function line_to(x, y)
    lines[#lines + 1] = { pen[1], pen[2], x, y }
    pen = { x, y }
  end
  for i = 2, #points do
    local point, from, to = points[i], pen, points[i + 1]
    if point.pulls then
      to = to.pulls and { (point[1] + to[1]) / 2, (point[2] + to[2]) / 2 } or to
      for step = 1, CURVE_STEPS do
        local t = step / CURVE_STEPS
        local a, b, c = (1 - t) ^ 2, 2 * t * (1 - t), t ^ 2
        line_to(a * from[1] + b * point[1] + c * to[1], a * from[2] + b * point[2] + c * to[2])
      end
    elseif not points[i - 1].pulls then
      line_to(point[1], point[2])
    end
  end
  return right
end

---@type table<string, {width: number, [integer]: number[]}>
local glyphs = { [" "] = { width = 2 } }
for character, outline in OUTLINES:gmatch "([^ \n]+) ([^ \n]+)" do
  local glyph = { width = character == "1" and 8 or 0 }
  for stroke in outline:gmatch "[^,]+" do
    glyph.width = math.max(glyph.width, add_stroke(glyph, stroke))
  end
  glyphs[character] = glyph
end
for accent, letters in pairs(ACCENTED) do
  for letter, plain in letters:gmatch(("(%s)(%s)"):format(CHARACTER, CHARACTER)) do
    local glyph = { width = glyphs[plain].width, (table.unpack or unpack)(glyphs[plain]) }
    local dx = (glyph.width - glyphs[accent].width) / 2
    local dy = plain:byte() < 97 and accent ~= "¸" and 3.5 or 0
    for _, line in ipairs(glyphs[accent]) do
      glyph[#glyph + 1] = { line[1] + dx, line[2] + dy, line[3] + dx, line[4] + dy }
    end
    glyphs[letter] = glyph
  end
end

--- The width of a text, in ems. `draw` gets the ends of each line, with y up from the baseline.
--- A character that the font lacks is a box.
---@param text string
---@param draw fun(x1: number, y1: number, x2: number, y2: number)?
---@return number
function font.trace(text, draw)
  local x = SPACING / 2
  for character in text:gmatch(CHARACTER) do
    local glyph = glyphs[character] or glyphs["□"]
    for _, line in ipairs(draw and glyph or {}) do
      assert(draw)((x + line[1]) / EM, line[2] / EM, (x + line[3]) / EM, line[4] / EM)
    end
    x = x + glyph.width + SPACING
  end
  return (x - SPACING / 2) / EM
end

return font
