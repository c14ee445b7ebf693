# Sourced by each example's `run`, and by tools/quickstart, which then sets $model and $weights for itself.
#
#   begin [ARGUMENT...]       builds Lockstep, and sets $here, $work, $files and the flags for the two functions below
#   lockstep COMMAND FLAG...  runs a command on the example's model
#   train FLAG...             trains it, and saves $weights
#   need PATH PACKAGE [HINT]  installs the package if the path is missing
#   need_fashion_mnist        sets the flags $train_set and $test_set
#
# LOCKSTEP_BUILD names a build folder to use as it is. LOCKSTEP_WORK replaces build/examples as the place for results.
# shellcheck shell=bash disable=SC2034

set -euo pipefail
export LC_ALL=C # so that awk counts bytes and reads decimal points

here=$(cd -P "$(dirname "$0")" && pwd)
root=$(cd -P "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
example=${here##*/}
work=${LOCKSTEP_WORK:-$root/build/examples}/$example
model=$here/$example.mir
weights=$work/weights.safetensors
program=${LOCKSTEP_BUILD:-$root/build}/lockstep
files=() model_flags=() training_flags=()
# shellcheck source=tools/setup.sh
source "$root/tools/setup.sh"

fail() {
    echo "error: $*" >&2
    exit 1
}

has_flag() {
    [[ $("$program" "$1" --help) == *" ${2%%=*} "* ]]
}

is_for_training() {
    case ${1%%=*} in
    --batch | --input) true ;;
    *) has_flag train "$1" && ! has_flag evaluate "$1" ;;
    esac
}

# Files come first, then flags. The user's flags follow the script's own, and so replace them.
begin() {
    while (($# > 0)) && [[ $1 != -* ]]; do
        [[ -r $1 ]] || fail "can't read $1"
        files+=("$1")
        shift
    done
    if [[ ! ${LOCKSTEP_BUILD:-} ]]; then
        build_targets=(command)
        # shellcheck disable=SC2119
        (cd "$root" && set_up)
    fi
    local word for_training=false
    for word; do
        if [[ $word == -[!0-9.]* ]]; then
            if is_for_training "$word"; then for_training=true; else for_training=false; fi
        fi
        if $for_training; then training_flags+=("$word"); else model_flags+=("$word"); fi
    done
    mkdir -p "$(dirname "$weights")"
}

lockstep() {
    "$program" "$1" "$model" "${@:2}" "${model_flags[@]}"
}

train() {
    lockstep train --save "$weights" "$@" "${training_flags[@]}"
}

need() {
    [[ -e $1 ]] || install_packages "$2"
    [[ -e $1 ]] || fail "$1 is missing; Debian has it in $2${3:-}"
}

need_fashion_mnist() {
    local folder=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
    need "$folder/train-images-idx3-ubyte.gz" dataset-fashion-mnist ", or set FASHION_MNIST to the folder of its four .gz files"
    train_set=(--data image="$folder/train-images-idx3-ubyte.gz" --data label="$folder/train-labels-idx1-ubyte.gz")
    test_set=(--data image="$folder/t10k-images-idx3-ubyte.gz" --data label="$folder/t10k-labels-idx1-ubyte.gz")
}
