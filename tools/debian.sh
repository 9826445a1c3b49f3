# Sourced by the other scripts: unpacks Debian packages into a local folder, without root.

DEPS=${VKOPS_DEPS:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.deps}

local_apt() {
    apt-get -qq -o Dir::State::Lists="$DEPS/apt/lists" -o Dir::Cache="$DEPS/apt/cache" \
        -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" "$@"
}

# unpack [--alone] FOLDER PACKAGE...
# Also unpacks whatever the packages need and the machine lacks, unless --alone is given.
# FOLDER appears only when it is complete, so its presence means that nothing is left to do.
unpack() {
    local alone=false
    if [ "$1" = --alone ]; then alone=true; shift; fi
    local folder=$1; shift
    [ -d "$folder" ] && return
    if ! command -v apt-get >/dev/null; then
        echo "Cannot fetch $* without apt-get. Install Vulkan as docs/devices.md describes." >&2
        return 1
    fi
    echo "Fetching $* into $folder" >&2
    mkdir -p "$DEPS/apt/lists/partial" "$DEPS/apt/cache"
    local work; work=$(mktemp -d "$DEPS/apt/unpack.XXXXXX")
    local packages=("$@")
    local_apt update >&2
    if ! $alone; then
        packages+=($(local_apt --simulate --no-install-recommends install "$@" | awk '/^Inst/ {print $2}'))
    fi
    if ! (cd "$work" && local_apt download $(printf '%s\n' "${packages[@]}" | sort -u) >&2); then
        rm -rf "$work"
        echo "Could not fetch $*. Install Vulkan as docs/devices.md describes." >&2
        return 1
    fi
    for archive in "$work"/*.deb; do dpkg -x "$archive" "$work/root"; done
    mv "$work/root" "$folder"
    rm -rf "$work"
}
