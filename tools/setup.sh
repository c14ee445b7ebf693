# Sourced by tools/test and tools/quickstart, from the root of the project.
#
#   set_up [PACKAGE...]            installs what the build needs and these packages, then builds into build/
#   install_for_build [PACKAGE...] the same, without building
#   install_for_tests              installs the programs that the tests try an installation, our files and our code with
#   install_packages PACKAGE...    names the ones that are missing, and installs them
#   build FOLDER [OPTION...]       configures with these Meson options, and builds
#   llvm_tool NAME                 prints the path of a clang-format, clang-tidy or llvm-config that is recent enough
# shellcheck shell=bash

oldest_llvm=19
newest_llvm=40
build_packages=(gcc libc6-dev meson ninja-build pkg-config check
    libcsv-dev libjansson-dev libpcre2-dev libutf8proc-dev libxxhash-dev libzip-dev zlib1g-dev
    libprotobuf-c-dev protobuf-c-compiler)
worker_packages=(g++ libopenmpi-dev openmpi-bin libgloo-dev libssl-dev) # only for training on several workers
build_targets=() # a script that needs less than everything names it here

is_installed() {
    [[ $(dpkg-query --show --showformat '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]
}

llvm_tool() {
    local version
    for ((version = oldest_llvm; version <= newest_llvm; version++)); do
        if command -v "$1-$version"; then return; fi
    done
    version=$("$1" --version 2>/dev/null | grep -Eo '[0-9]+\.[0-9]+' | head -n 1) || return 1
    ((${version%.*} >= oldest_llvm)) && command -v "$1"
}

# Whether a package, or something that stands in for it, is here. NN in a name is LLVM's version.
is_present() {
    case $1 in
    llvm-NN-dev) [[ -e $("$(llvm_tool llvm-config)" --includedir 2>/dev/null)/llvm-c/Core.h ]] ;;
    clang-NN | clang-*-NN) llvm_tool "${1%-NN}" >/dev/null ;;
    gcc) command -v "${CC:-cc}" >/dev/null ;;
    meson | pkg-config) command -v "$1" >/dev/null ;;
    ninja-build) command -v ninja >/dev/null ;;
    *) is_installed "$1" ;;
    esac
}

# The oldest LLVM that is recent enough and that apt has.
offered_llvm() {
    local version
    for ((version = oldest_llvm; version <= newest_llvm; version++)); do
        if [[ $(apt-cache show "llvm-$version-dev" 2>/dev/null) ]]; then
            echo "$version"
            return
        fi
    done
    echo "error: apt offers no LLVM $oldest_llvm or newer; install one, put its llvm-config on PATH and run this again" >&2
    return 1
}

install_packages() {
    local package version=$oldest_llvm missing=() as_root=()
    for package; do is_present "$package" || missing+=("$package"); done
    ((${#missing[@]} > 0)) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "This is not Debian or Ubuntu. The build needs the equivalents of: ${missing[*]//NN/$version}" >&2
        return 0
    fi
    echo "Missing packages: ${missing[*]//NN/$version}" >&2
    if (($(id -u) != 0)); then
        if ! command -v sudo >/dev/null; then
            echo "error: as root, run: apt-get install ${missing[*]//NN/$version}" >&2
            return 1
        fi
        as_root=(sudo)
    fi
    "${as_root[@]}" apt-get update -qq >&2 || echo "warning: going on with the package lists as they are" >&2
    if [[ ${missing[*]} == *NN* ]]; then version=$(offered_llvm) || return 1; fi
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]//NN/$version}" >&2
}

build() {
    local folder=$1
    shift
    if [[ ! -e $folder/build.ninja ]]; then
        meson setup "$folder" "$@" >&2 || return
    elif (($# > 0)); then
        meson configure "$folder" "$@" >&2 || return
    fi
    ninja -C "$folder" "${build_targets[@]}" >&2
}

install_for_build() {
    install_packages llvm-NN-dev "${build_packages[@]}" "$@" || return
    install_packages "${worker_packages[@]}" || echo "warning: this build may be unable to join other workers" >&2
}

# Debian has no safetensors, so Python's packages go into build/python.
install_for_tests() {
    install_packages time cmake groff-base zsh python3-venv locales || return
    install_packages libllvm15 || echo "warning: the tests beside another LLVM may be skipped" >&2
    # QEMU comes last, since a build that is under way takes it as the sign that both are there.
    { install_packages gcc-aarch64-linux-gnu libc6-dev-arm64-cross && install_packages qemu-user; } ||
        echo "warning: the tests of AArch64 code may be skipped" >&2
    if build/python/bin/python -c 'import numpy, safetensors, onnx, onnxruntime, tokenizers' 2>/dev/null; then return; fi
    python3 -m venv build/python && install_python_packages numpy safetensors onnx==1.24.0 onnxruntime==1.32.0 tokenizers==0.23.3
}

install_python_packages() {
    build/python/bin/python -m pip install --quiet --no-compile --only-binary :all: "$@"
}

set_up() {
    install_for_build "$@" && build build
}
