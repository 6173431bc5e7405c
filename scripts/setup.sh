# Sourced by scripts/run and scripts/test. Installs only what is missing, and says so.

ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)"
VENV="$ROOT/.venv"

QT_PACKAGES=(
    libegl1 libgl1 libglib2.0-0 libdbus-1-3 libfontconfig1 fonts-dejavu-core libxkbcommon-x11-0
    libxcb-cursor0 libxcb-icccm4 libxcb-image0 libxcb-keysyms1 libxcb-render-util0 libxcb-shape0
)

is_installed() {
    # Newer releases renamed some libraries with a t64 suffix.
    dpkg-query -W -f='${Status}\n' "$1" "${1}t64" 2>/dev/null | grep -q 'ok installed'
}

install_system_packages() {
    if ! command -v apt-get >/dev/null; then
        return
    fi
    local missing=() package sudo=()
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    if ((${#missing[@]})); then
        echo "Installing system packages: ${missing[*]}"
        [[ $EUID == 0 ]] || sudo=(sudo)
        "${sudo[@]}" apt-get update -qq
        "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
            apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
    fi
}

# The argument is "run" or "dev"; "dev" includes "run".
install_environment() {
    if [[ ! -x $VENV/bin/pip ]]; then
        python3 -c 'import ensurepip' 2>/dev/null || install_system_packages python3 python3-venv
        if ! python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))'; then
            echo "M55 Inspector needs Python 3.11 or later as python3." >&2
            exit 2
        fi
        echo "Creating the environment in .venv"
        python3 -m venv "$VENV"
    fi
    local stamp target="$ROOT"
    for stamp in "$1" dev; do
        cmp -s "$ROOT/pyproject.toml" "$VENV/installed-$stamp" && return
    done
    [[ $1 == dev ]] && target="$ROOT[dev]"
    echo "Installing Python packages into .venv"
    "$VENV/bin/pip" install --quiet --disable-pip-version-check --editable "$target"
    cp "$ROOT/pyproject.toml" "$VENV/installed-$1"
}
