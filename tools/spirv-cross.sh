#!/usr/bin/env bash
# Runs Debian's spirv-cross, which makes the translation to Metal that MoltenVK makes.
set -euo pipefail
source "$(dirname "$0")/debian.sh"

unpack "$DEPS/spirv-cross" spirv-cross
exec "$DEPS/spirv-cross/usr/bin/spirv-cross" "$@"
