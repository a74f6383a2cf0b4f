-- For the tests of installing: a checkout to throw away, and the main job to run without it.
local shell = require "tests.support.shell"

local installing = {}

local root = shell.output("realpath " .. shell.quote(shell.root)):match "[^\n]+"

--- What the tests share: the compiler's cache, without which each would build the core again.
installing.shared = shell.build .. "/slow"

-- Nothing may lead to another copy of wick.
local ENVIRONMENT = [[
set -e
unset LUA_PATH LUA_CPATH LUA_PATH_5_4 LUA_CPATH_5_4 LUA_PATH_5_3 LUA_CPATH_5_3 LD_LIBRARY_PATH
unset PKG_CONFIG_PATH DESTDIR CFLAGS LDFLAGS WICK_COMMAND GIT_DIR GIT_WORK_TREE GIT_INDEX_FILE
export top="$PWD" HOME="$PWD" CC="ccache gcc" CCACHE_MAXSIZE=500M CCACHE_DIR=%s
]]

local Site = {}
Site.__index = Site

--- Runs lines of shell in the site's folder, which is `$top`.
function Site:run(lines)
  local cache = shell.quote(installing.shared .. "/ccache")
  return shell.run(ENVIRONMENT:format(cache) .. lines, self.path)
end

--- The output of lines that must succeed.
function Site:output(lines)
  local run = self:run(lines)
  if run.status ~= 0 then error(("%s\n%s%s"):format(lines, run.out:sub(-4000), run.err), 2) end
  return run.out
end

--- The output of a build in which no tool may warn.
function Site:build(lines)
  local log = self:output(("(%s\n) 2>&1"):format(lines))
  local warning = log:match "[^\n]*warning:.*" or log:match "[^\n]*WARNING:.*"
  if warning then error(warning:sub(1, 2000), 2) end
  return log
end

function Site:write(name, text)
  local file = assert(io.open(self.path .. "/" .. name, "wb"))
  assert(file:write(text))
  assert(file:close())
end

--- Makes `wick`, a repository of the working tree as it is now.
function Site:check_out()
  self:output(([[
    mkdir wick
    git -C %s ls-files -z --cached --others --exclude-standard |
      tar -c -C %s --null --ignore-failed-read -T - | tar -x -C wick
    cd wick
    git init -q
    git add -A
    git -c user.name=test -c user.email=test@localhost commit -qm copy
  ]]):format(shell.quote(root), shell.quote(root)))
end

--- Makes the archive of `meson dist`, and leaves only what that holds, in `folder`.
function Site:unpack_release(folder)
  self:check_out()
  self:build(([[
    meson setup wick/build wick
    meson dist -C wick/build --no-tests --formats gztar
    mkdir -p %s
    tar -x -f wick/build/meson-dist/wick-*.tar.gz -C %s --strip-components 1
    rm -rf wick
  ]]):format(folder, folder))
end

-- The first 3,000 images of each split, under headers that say so.
local SMALL_DATASET = [[
mkdir -p data
for split in train t10k; do
  from=/usr/share/datasets/fashion-mnist/$split
  (printf '\0\0\10\3\0\0\13\270\0\0\0\34\0\0\0\34'; zcat $from-images-idx3-ubyte.gz | tail -c +17) |
    head -c 2352016 >data/$split-images-idx3-ubyte
  (printf '\0\0\10\1\0\0\13\270'; zcat $from-labels-idx1-ubyte.gz | tail -c +9) |
    head -c 3008 >data/$split-labels-idx1-ubyte
done
]]

--- Trains on part of Fashion-MNIST, which leaves `fashion_mnist.wick`.
--- @param lua string lines of shell that end with an interpreter
--- @param examples string their folder, for the shell
function Site:expect_main_job(lua, examples)
  self:output(SMALL_DATASET)
  local out = self:output(("%s %s/fashion_mnist.lua --data data --epochs 2"):format(lua, examples))
  assert(tonumber(out:match "agrees.*\ntest accuracy (%S+)\n$" or 0) > 0.65, out)
end

--- Raises unless a build of scripts/examples/predict.c runs the saved model on all its threads.
function Site:expect_predictions(predict)
  local out = self:output(predict .. " fashion_mnist.wick")
  for batch = 1, 4 do
    shell.holds(out, ("batch %d gives %d rows\n"):format(batch, batch))
  end
end

installing.host_source = shell.quote(root .. "/tests/slow/install_host.c")

--- Raises unless a build of that host runs the main job, and shares a tensor with its script.
function Site:expect_host(host, examples)
  self:expect_main_job(host, examples)
  self:write("share.lua", "print(require('wick').dot(from_host, from_host):item())")
  shell.holds(self:output(host .. " share.lua"), "14")
end

--- A folder that lasts for all the tests of the enclosing block.
function installing.site()
  local site = setmetatable({}, Site)
  setup(function() site.path = shell.output("mktemp -d"):match "[^\n]+" end)
  teardown(function() shell.output("rm -rf " .. shell.quote(site.path)) end)
  return site
end

return installing
