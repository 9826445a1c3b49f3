#!/usr/bin/env bash
# Runs a command with Kompute's `kp` importable, and builds it first if it is missing.
#
# kp has no wheel. It is built into a folder of its own, because vkops makes Kompute the default
# runtime wherever kp can be imported.
set -euo pipefail
source "$(dirname "$0")/debian.sh"

python=${PYTHON:-python3}
target=$DEPS/kp-$("$python" -c 'import sys; print(sys.implementation.cache_tag)')

build() {
    for program in cmake c++; do
        if ! command -v $program >/dev/null; then
            echo "Building kp needs $program. On Debian: apt-get install cmake g++" >&2
            return 1
        fi
    done
    unpack "$DEPS/kp-build" libvulkan-dev libvulkan1 libfmt-dev libfmt9 glslang-tools
    "$python" -m pip install --quiet pybind11
    echo "Building kp, which takes about two minutes" >&2
    local prefix=$DEPS/kp-build/usr pybind11
    pybind11=$("$python" -m pybind11 --cmakedir)
    rm -rf "$target.partial"
    # kp's build script fails to tell CMake which Python to build for.
    "$python" -c 'import sys; print(f"set(PYTHON_EXECUTABLE \"{sys.executable}\" CACHE FILEPATH \"\")")' \
        >"$prefix/python.cmake"
    # The options stop the build from cloning its dependencies. kp declares numpy<2 without need.
    KOMPUTE_OPT_INSTALL=OFF KOMPUTE_OPT_DISABLE_VULKAN_VERSION_CHECK=ON \
        KOMPUTE_OPT_USE_BUILT_IN_FMT=OFF KOMPUTE_OPT_USE_BUILT_IN_PYBIND11=OFF \
        KOMPUTE_OPT_USE_BUILT_IN_VULKAN_HEADER=OFF \
        CMAKE_PREFIX_PATH="$prefix:$pybind11" pybind11_DIR="$pybind11" PATH="$prefix/bin:$PATH" \
        CMAKE_TOOLCHAIN_FILE="$prefix/python.cmake" \
        CXXFLAGS="-DFMT_HEADER_ONLY -I$prefix/include" LDFLAGS="-Wl,--as-needed" \
        "$python" -m pip install --quiet --no-deps --target "$target.partial" kp==0.9.0
    mv "$target.partial" "$target"
}

[ -d "$target" ] || build
export PYTHONPATH="$target${PYTHONPATH:+:$PYTHONPATH}"
exec "$@"
