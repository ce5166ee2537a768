#!/usr/bin/env bash
# Installs Mailpit, ntfy and a Bluesky server in the folder $1. It needs micromamba, python3, make and a C++ compiler.
set -euo pipefail
mkdir -p "$1"
folder=$(cd "$1" && pwd)
[ ! -e "$folder/installed" ] || exit 0

micromamba create --quiet --yes --prefix "$folder/programs" --channel conda-forge mailpit ntfy nodejs=22
export PATH=$folder/programs/bin:$PATH
npm install --prefix "$folder" --ignore-scripts --no-audit --no-fund @atproto/dev-env@0.6.7

# This module would download a binary. Built without optimisation, it takes seconds and not minutes.
cd "$folder/node_modules/better-sqlite3"
CFLAGS="-O0 -w" CXXFLAGS="-O0 -w" node "$folder/programs/lib/node_modules/npm/node_modules/node-gyp/bin/node-gyp.js" \
    rebuild --release --loglevel error --nodedir "$folder/programs" >/dev/null
touch "$folder/installed"
