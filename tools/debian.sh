# Sourced by the other scripts: unpacks Debian packages into a local folder, without root.

DEPS=${VKOPS_DEPS:-$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)/.deps}

APT=$DEPS/apt
APT_OPTIONS=()

local_apt() {
    apt-get -qq -o Dir::State::Lists="$APT/lists" -o Dir::Cache="$APT/cache" \
        -o Debug::NoLocking=1 -o APT::Sandbox::User="$(id -un)" "${APT_OPTIONS[@]}" "$@"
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
    mkdir -p "$APT/lists/partial" "$APT/cache"
    local work; work=$(mktemp -d "$APT/unpack.XXXXXX")
    local packages=("$@")
    local_apt update >&2
    if ! $alone; then
        local needed; needed=$(local_apt --simulate --no-install-recommends install "$@")
        packages+=($(awk '/^Inst/ {print $2}' <<<"$needed"))
    fi
    if ! (cd "$work" && local_apt download $(printf '%s\n' "${packages[@]}" | sort -u) >&2); then
        rm -rf "$work"
        echo "Could not fetch $*. Install Vulkan as docs/devices.md describes." >&2
        return 1
    fi
    for archive in "$work"/*.deb; do dpkg -x "$archive" "$work/root"; done
    mv --no-target-directory "$work/root" "$folder" || [ -d "$folder" ]  # Another run may have won.
    rm -rf "$work"
}

# unpack_backports RELEASE FOLDER PACKAGE...
# Takes them from that Debian release's backports, with all that they need down to the C library.
unpack_backports() {
    local release=$1 folder=$2; shift 2
    [ -d "$folder" ] && return
    local APT=$DEPS/apt-$release mirror
    mirror=$(local_mirror)
    mkdir -p "$APT/no-parts"
    for suite in "$release" "$release-backports"; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$APT/sources.list"
    printf 'Package: *\nPin: release n=%s-backports\nPin-Priority: 990\n' "$release" >"$APT/preferences"
    local APT_OPTIONS=(
        -o Dir::Etc::SourceList="$APT/sources.list" -o Dir::Etc::SourceParts="$APT/no-parts"
        -o Dir::Etc::Preferences="$APT/preferences" -o Dir::State::status=/dev/null
    )
    unpack "$folder" "$@"
}

# Prints the address of the Debian mirror that this machine uses.
local_mirror() {
    local found
    found=$(apt-get indextargets --no-release-info --format '$(REPO_URI) $(RELEASE)' |
        awk '$2 !~ /security/ && $1 ~ /debian/ {print $1; exit}')
    echo "${found:-https://deb.debian.org/debian}"
}

# manifest_for NAME LIBRARY
# Debian's manifests name a driver by its installed path, so this writes one, and prints its path.
manifest_for() {
    local manifest="$DEPS/$1.json"
    printf '{"file_format_version": "1.0.0", "ICD": {"library_path": "%s", "api_version": "1.3.0"}}\n' \
        "$2" >"$manifest.$$"
    mv "$manifest.$$" "$manifest"
    echo "$manifest"
}
