#!/bin/sh
# Builds the tool as a WASI 0.2 component, in the file that is named. It needs Go and jco.
set -eu
source=$(dirname "$0")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# jco comes with WASI's own WIT.
cp -R "$source/wit" "$scratch/wit"
cp -R "$(dirname "$(realpath "$(command -v jco)")")/../lib/wit/builtin/0.2.12" "$scratch/wit/deps"

GOOS=wasip1 GOARCH=wasm go build -C "$source" -buildvcs=false -tags component -buildmode=c-shared -o "$scratch/core.wasm" .
jco embed "$scratch/core.wasm" --wit "$scratch/wit" -o "$scratch/typed.wasm"
# Go's library speaks preview 1 for files and variables, so an adapter goes in between.
jco new "$scratch/typed.wasm" --wasi-reactor -o "$1"
