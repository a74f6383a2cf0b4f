local shell = require "tests.support.shell"
local expect, holds = shell.expect, shell.holds

local AWKWARD = [==[
local texts = {
  "a # SKIP no", "b # TODO no", "#skip #todo", "c \\# SKIP", "d \\", "\nok 9\nBail out! x\n1..1\n",
  "<a b=\"c\">&amp;]]>", "\0\1\27[0m\r\255\237\160\128\239\191\190é", "\n  ...\n  ---\n: - '", "", ("long \\"):rep(2e4),
}
for _, text in ipairs(texts) do
  it(text, function() io.write(text) end)
  it(text, function() error(text, 0) end)
  it(text, function() pending(text) end)
end
it("exits", function() os.exit(0) end)
]==]

describe("reports", function()
  local folder = shell.scratch_folder()
  before_each(function()
    folder:write("a # TODO <&\n_spec.lua", AWKWARD)
    folder:write("b_spec.lua", "x = = 1")
  end)

  local function parse_tap(arguments)
    if shell.run("command -v prove").status ~= 0 then
      pending "Perl's TAP::Parser is not installed"
    end
    folder:write(
      "read.pl",
      [[
      use TAP::Parser;
      my $parser = TAP::Parser->new({tap => do { local $/; <STDIN> }});
      my ($unknown, @messages) = (0);
      while (my $line = $parser->next) {
        $unknown++ if $line->is_unknown or $line->is_bailout;
        push @messages, $line->data->{message} if $line->is_yaml;
      }
      print join(" ", map { scalar $parser->$_ } qw(version is_good_plan parse_errors todo passed failed skipped)),
        " $unknown\n", map { "<$_>" } @messages;]]
    )
    expect(folder:run("wick test --tap " .. arguments .. " >out.tap"), { status = 1 })
    return expect(folder:run "perl read.pl <out.tap", { status = 0, err = "" }).out
  end

  it("in TAP are valid whatever names, messages and output hold #test_runner", function()
    local out = parse_tap ""
    -- TAP counts a skipped test as passed too.
    assert(out:match "^[^\n]*" == "13 1 0 0 22 13 11 0", out)
    holds(out, "<a # SKIP no\n", "<d \\\n", "<\n  ...\n  ---\n: - '", '<<a b="c">&amp;]]>')
    holds(folder:read "out.tap", "\n# 11 passed, 13 failed, 11 skipped\n")
  end)

  it("in TAP fail a run without tests", function()
    folder:run "mkdir empty"
    assert(parse_tap "empty" == "13 1 0 0 0 1 0 0\n")
  end)

  it("in JUnit XML are valid whatever names, messages and output hold #test_runner", function()
    folder:test("--junit out.xml --seed 3", "11 passed, 13 failed, 11 skipped", 1)
    folder:write(
      "read.py",
      [==[
from xml.etree import ElementTree
root = ElementTree.parse("out.xml").getroot()
for node in [root, *root]:
    for count, tag in dict(tests="testcase", failures="failure", errors="error", skipped="skipped").items():
        assert int(node.get(count)) == len(list(node.iter(tag))), count
assert [root.get(count) for count in ("tests", "failures", "errors", "skipped")] == ["35", "11", "2", "11"]
assert [suite.get("name") for suite in root] == ["a # TODO <&\n_spec.lua", "b_spec.lua"]
cases = list(root.iter("testcase"))
assert cases[15].get("name") == "\nok 9\nBail out! x\n1..1\n"
assert cases[19].get("name") == cases[19][0].get("message") == '<a b="c">&amp;]]>'
assert cases[21].get("name") == "\\x00\\x01\\x1b[0m\r\\xff\\xed\\xa0\\x80\\xef\\xbf\\xbe\xe9"
assert "\nseed 3; repeat with: " in cases[19][0].text
assert all(float(case.get("time")) >= 0 for case in cases)
assert root[0].find("system-out").text.endswith("long \\long \\")]==]
    )
    expect(folder:run "python3 read.py", { status = 0 })
  end)
end)
