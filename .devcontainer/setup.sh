#!/bin/sh
# Needs Node and root on Debian 12 or later. Afterwards `tt lab` has nothing big left to fetch.
set -eu
cd "$(dirname "$0")/.."

if ! python3 -c "import ensurepip" 2>/dev/null; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq python3-venv >/dev/null
fi

npm install --global "deno@$(node -p 'require("./package.json").optionalDependencies.deno')"
# A link, so that `tt` runs this clone as it is edited.
ln -sf "$PWD/bin/tt" "$(npm prefix --global)/bin/tt"
deno install --frozen --quiet
deno run -A scripts/fetch_for_tests.ts
echo 'Next: `tt lab` opens the course.'
