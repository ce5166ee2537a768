#!/usr/bin/env bash
# Generates a Python and a TypeScript client from a daemon's OpenAPI document, and uses each against that daemon.
# Usage: run.sh PATH_TO_AK FOLDER_FOR_TOOLS
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
ak=$(realpath "$1")
mkdir -p "$2"
cd "$2"

python3 -m venv python
python/bin/pip install --quiet --disable-pip-version-check openapi-python-client
cp "$here/package.json" "$here/walk.ts" .
npm install --silent --ignore-scripts --no-package-lock --no-audit --no-fund

AGENTKIT_HOME=$(mktemp -d)
export AGENTKIT_HOME AK_API_TOKEN=for-the-clients
mkdir "$AGENTKIT_HOME/dags"
echo 'nodes: { double: { value: "{{ context.n * 2 }}" } }' >"$AGENTKIT_HOME/dags/double.yaml"
"$ak" content channel add news http://127.0.0.1:9/never --kind discord --quiet

mkfifo "$AGENTKIT_HOME/log"
"$ak" content schedule daemon --listen 127.0.0.1:0 2>"$AGENTKIT_HOME/log" &
daemon=$!
trap 'kill "$daemon"; wait "$daemon"; rm -r "$AGENTKIT_HOME"' EXIT
exec 3<"$AGENTKIT_HOME/log"
while read -r -t 30 -u 3 line && [[ $line != *listening* ]]; do :; done
export AK_URL="http://${line##*address=}"
curl --fail --silent --show-error --header "Authorization: Bearer $AK_API_TOKEN" "$AK_URL/openapi.json" >openapi.json

PATH="$PWD/python/bin:$PATH" openapi-python-client generate --path openapi.json --meta none \
    --output-path ak_client --overwrite --fail-on-warning
PYTHONPATH=. python/bin/python -B "$here/walk.py"

npx openapi-typescript openapi.json --output ak.d.ts
npx tsc --strict --skipLibCheck --module nodenext --target es2022 --types node walk.ts
node walk.js
