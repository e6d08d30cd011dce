# Sourced by the other scripts. It moves to the repository root.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
unset PYTHONDONTWRITEBYTECODE  # or each process that a test starts compiles skactive again

# use_environment FOLDER PIP_ARGUMENTS...
# Activate a virtual environment. Make it and install into it first, unless that is already done.
use_environment() {
    local folder=$1
    shift
    local stamp
    stamp="$folder/installed-$({ echo "$PWD $*"; cat pyproject.toml constraints*.txt; } | cksum | cut -d' ' -f1)"
    if [ ! -e "$stamp" ]; then
        echo "Installing into $folder ..." >&2
        "${PYTHON:-python3}" -m venv "$folder"
        "$folder/bin/python" -m pip install --quiet "$@"
        touch "$stamp"
    fi
    PATH="$PWD/$folder/bin:$PATH"
}
