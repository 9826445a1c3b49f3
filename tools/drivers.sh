#!/usr/bin/env bash
# Runs a command with Vulkan drivers that need no GPU, unpacked into a local folder.
#
#   drivers.sh any COMMAND...      the machine's own driver if it has one, or else SwiftShader
#   drivers.sh all COMMAND...      SwiftShader, lavapipe 22 and the validation layer, and no other
#   drivers.sh mesa26 COMMAND...   conda-forge's lavapipe 26, which cannot share a process with 22
set -euo pipefail
source "$(dirname "$0")/debian.sh"

add_library_path() { export LD_LIBRARY_PATH="$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; }

add_driver() { manifests+=("$(manifest_for "$@")"); }

add_swiftshader() {
    unpack --alone "$DEPS/swiftshader" chromium-common
    add_driver swiftshader "$DEPS/swiftshader/usr/lib/chromium/libvk_swiftshader.so"
}

add_mesa22() {
    unpack "$DEPS/mesa" mesa-vulkan-drivers libvulkan1 vulkan-validationlayers
    local library; library=$(echo "$DEPS"/mesa/usr/lib/*/libvulkan_lvp.so)
    add_driver lavapipe "$library"
    add_library_path "$(dirname "$library")"
}

add_mesa26() {
    local prefix=$DEPS/mesa26
    if [ ! -d "$prefix/first" ]; then
        echo "Fetching mesa-lavapipe into $prefix" >&2
        rm -rf "$prefix"
        micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge \
            'mesa-lavapipe=26' libvulkan-loader >&2
        # Python's packages would load the machine's older C++ library before the driver could.
        mkdir "$prefix/first"
        ln -s ../lib/libstdc++.so.6 ../lib/libgcc_s.so.1 ../lib/libvulkan.so.1 "$prefix/first"
    fi
    add_driver lavapipe26 "$prefix/lib/libvulkan_lvp.so"
    add_library_path "$prefix/first"
}

manifests=()
case $1 in
any)
    if ! "${PYTHON:-python3}" -c 'import vkops; vkops.devices()' 2>/dev/null; then
        add_swiftshader
        add_library_path "$DEPS/swiftshader/usr/lib/chromium"  # It has a loader too.
    fi
    ;;
all)
    add_swiftshader
    add_mesa22
    export VK_LAYER_PATH="$DEPS/mesa/usr/share/vulkan/explicit_layer.d"
    ;;
mesa26) add_mesa26 ;;
*)
    echo "usage: $0 any|all|mesa26 COMMAND..." >&2
    exit 2
    ;;
esac
if [ ${#manifests[@]} -gt 0 ]; then
    VK_ICD_FILENAMES=$(IFS=:; echo "${manifests[*]}")
    export VK_ICD_FILENAMES
fi
shift
exec "$@"
