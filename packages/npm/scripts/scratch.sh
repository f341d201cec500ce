#!/usr/bin/env bash
# Packs the package, and installs the archive in a new project beside the real libraries.
# Tests run there, as a user's program would: give them the folder in $UMWELT_TEST_NPM.
set -euo pipefail
project=$(mkdir -p "${1:?usage: scratch.sh DIR}" && cd "$1" && pwd)
package=$(cd "$(dirname "$0")/.." && pwd)

(cd "$package" && npm pack --loglevel=error --pack-destination "$project" >&2)
cd "$project"
rm -rf node_modules package-lock.json
echo '{"private": true, "type": "module"}' >package.json
# The libraries are linked from the package's own, so that the lock file fixes their versions.
npm install --offline --ignore-scripts --no-audit --no-fund --loglevel=error \
  ./umwelt-*.tgz "$package"/node_modules/{ai,zod,typescript,@modelcontextprotocol/sdk,@types/node} >&2
