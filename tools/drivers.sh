#!/usr/bin/env bash
# Runs a command with Debian's software Vulkan drivers, unpacked into a local folder.
#
#   drivers.sh any COMMAND...   the machine's own driver if it has one, or else SwiftShader
#   drivers.sh all COMMAND...   SwiftShader, lavapipe and the validation layer, and nothing else
set -euo pipefail
source "$(dirname "$0")/debian.sh"

add_library_path() { export LD_LIBRARY_PATH="$1${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"; }

# Debian's manifests name libraries by their installed path, so each driver gets one of ours.
add_driver() {
    local manifest="$DEPS/$1.json"
    printf '{"file_format_version": "1.0.0", "ICD": {"library_path": "%s", "api_version": "1.3.0"}}\n' \
        "$2" >"$manifest.$$"
    mv "$manifest.$$" "$manifest"
    manifests+=("$manifest")
}

add_swiftshader() {
    unpack --alone "$DEPS/swiftshader" chromium-common
    add_driver swiftshader "$DEPS/swiftshader/usr/lib/chromium/libvk_swiftshader.so"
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
    unpack "$DEPS/mesa" mesa-vulkan-drivers libvulkan1 vulkan-validationlayers
    lavapipe=$(echo "$DEPS"/mesa/usr/lib/*/libvulkan_lvp.so)
    add_driver lavapipe "$lavapipe"
    add_library_path "$(dirname "$lavapipe")"
    export VK_LAYER_PATH="$DEPS/mesa/usr/share/vulkan/explicit_layer.d"
    ;;
*)
    echo "usage: $0 any|all COMMAND..." >&2
    exit 2
    ;;
esac
if [ ${#manifests[@]} -gt 0 ]; then
    VK_ICD_FILENAMES=$(IFS=:; echo "${manifests[*]}")
    export VK_ICD_FILENAMES
fi
shift
exec "$@"
