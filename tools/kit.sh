#!/usr/bin/env bash
# kit.sh PYTHON_VERSION FOLDER: all that a GPU machine with no network needs for `vkops report`.
set -euo pipefail
source "$(dirname "$0")/debian.sh"

version=$1 kit=$2 python=${PYTHON:-python3} root=$(cd "$(dirname "$0")/.." && pwd)
if ! [[ $version =~ ^3\.[1-9][0-9]$ ]]; then
    echo "PYTHON_VERSION=$version is no version that vkops runs on; give one such as 3.12" >&2
    exit 2
fi
mkdir -p "$(dirname "$kit")"
work=$(mktemp -d "$kit.XXXXXX")
trap 'rm -rf "$work"' EXIT

"$python" -m pip wheel --quiet --no-deps --wheel-dir "$work/wheels" "$root"
"$python" -m pip download --quiet --dest "$work/wheels" --python-version "$version" \
    --only-binary :all: "$work"/wheels/vkops-*.whl

# The loader, and the libraries that NVIDIA's driver opens and that containers often lack.
unpack --alone "$DEPS/kit" libvulkan1 libegl1 libglvnd0 libx11-6 libxext6 libxcb1 libxau6 \
    libxdmcp6 libbsd0 libmd0
mkdir "$work/lib" "$work/licences"
cp -L "$DEPS"/kit/usr/lib/*/lib*.so.? "$work/lib"
for notice in "$DEPS"/kit/usr/share/doc/*/copyright; do
    cp "$notice" "$work/licences/$(basename "$(dirname "$notice")")"
done

install -m 755 "$root/tools/kit_run.py" "$work/run"
echo "$version" >"$work/python-version"
chmod 755 "$work"
rm -rf "$kit"
mv "$work" "$kit"
echo "Wrote $kit, $(du -sm "$kit" | cut -f1) MiB. On the GPU machine: kit/run [--quick] FOLDER"
