#!/usr/bin/env bash
# Runs Python on a real GPU's driver, on a machine that has no such card.
#
#   null_gpu.sh CHIP ARGUMENT...   CHIP is rdna3, rdna2, renoir (an APU), ampere, adreno750,
#                                  adreno630 or m1. The arguments go to $PYTHON.
#
# A shim of Mesa's takes the kernel's place. So the driver's limits, memory types and compiler are
# real, but a submission ends at once and computes nothing: a call's time is the host's alone.
set -euo pipefail
source "$(dirname "$0")/debian.sh"

case ${1:-} in
rdna3) driver=radeon shim=amdgpu setting=AMDGPU_GPU_ID=navi31 ;;
rdna2) driver=radeon shim=amdgpu setting=AMDGPU_GPU_ID=navi21 ;;
renoir) driver=radeon shim=amdgpu setting=AMDGPU_GPU_ID=renoir ;;
ampere) driver=nouveau shim=nouveau setting=NOUVEAU_CHIPSET=172 ;;
adreno750 | adreno630) driver=freedreno shim=freedreno setting=FD_GPU_ID=${1#adreno} ;;
m1) driver=asahi shim=asahi setting= ;;
*)
    echo "usage: $0 rdna3|rdna2|renoir|ampere|adreno750|adreno630|m1 ARGUMENT..." >&2
    exit 2
    ;;
esac
shift

unpack_backports trixie "$DEPS/null-gpu" mesa-drm-shim mesa-vulkan-drivers libvulkan1
libraries=$(echo "$DEPS"/null-gpu/usr/lib/*-linux-gnu)
VK_ICD_FILENAMES=$(manifest_for "null-$driver" "$libraries/libvulkan_$driver.so")
export VK_ICD_FILENAMES $setting

# The drivers need a newer C library than the machine may have, so that library's loader starts
# Python. A child process is started the usual way, and cannot use them.
python=$(command -v "${PYTHON:-python3}")
exec "$libraries"/ld-linux-*.so.? --argv0 "$python" --library-path "$libraries" \
    --preload "$libraries/lib${shim}_noop_drm_shim.so" "$python" "$@"
