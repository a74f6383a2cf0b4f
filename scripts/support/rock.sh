#!/usr/bin/env bash
# The rockspec's two steps:
#   rock.sh build LUA HEADER_FOLDER
#   rock.sh install LUA MODULE_FOLDER COMMAND_FOLDER ROCK_FOLDER
set -euo pipefail
root=$(dirname "$(dirname "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")")")
# shellcheck source=scripts/support/setup.sh
source "$root/scripts/support/setup.sh"

lua=$("$2" -e 'io.write(jit and "jit" or _VERSION:sub(5))')
build=$root/build-rock-$lua
case $lua in
  5.4 | 5.3) package=lua$lua version=$lua ;;
  jit) package=luajit version=2.1 ;;
  *) die "LuaRocks is set up for Lua $lua, and wick needs 5.4, 5.3 or LuaJIT: try --lua-version 5.4" ;;
esac

# Installing a rock is no reason to change the system, so this only lists them.
check_packages() {
  local name missing=()
  for name in gcc meson ninja-build pkg-config python3 libopenblas-dev zlib1g-dev libjansson-dev \
    libpng-dev libjpeg-dev libcurl4-openssl-dev libutf8proc-dev libpcre2-dev; do
    case $name in
      meson | pkg-config | python3) has "$name" ;;
      *) is_present "$name" ;;
    esac || missing+=("$name")
  done
  ((${#missing[@]} == 0)) ||
    die "install these Debian packages, or your system's equivalents: ${missing[*]}"
}

# build_rock HEADER_FOLDER
build_rock() {
  local options=("-Dlua=$lua" -Dtests=disabled)
  check_packages
  rm -rf "$build"/{build.ninja,meson-private,meson-info,pkgconfig,wick,luals}

  # A Lua outside the system's folders is unknown to pkg-config. The module needs only its headers.
  if [[ $1 != /usr/include && $1 != /usr/include/* ]]; then
    mkdir -p "$build/pkgconfig"
    printf 'Name: Lua\nDescription: Lua\nVersion: %s\nCflags: -I"%s"\n' "$version" "$1" \
      >"$build/pkgconfig/$package.pc"
    export PKG_CONFIG_PATH=$build/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
    options+=(-Dcommand=disabled)
  fi
  quietly meson setup "${options[@]}" "$build" "$root" || die "could not set up the build"
  ninja -C "$build" || die "the build failed"
}

# install_rock MODULE_FOLDER COMMAND_FOLDER ROCK_FOLDER
install_rock() {
  install -D "$build/wick.so" "$1/wick.so"
  mkdir -p "$3/doc"
  cp -R "$root"/{README.md,LICENSE,docs,scripts/examples} "$3/doc"
  [[ -f $build/wick ]] || return 0
  install -D "$build/wick" "$2/wick"
  cp -R "$build/luals" "$3"
}

"$1_rock" "${@:3}"
