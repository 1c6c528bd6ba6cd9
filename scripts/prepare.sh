# Sourced by the other scripts: installs missing packages, and builds out of tree.
# DPROF_BUILD names the build folder; the default is build/.

source_folder=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
build_folder=${DPROF_BUILD:-$source_folder/build}

build_packages=(gcc libc6-dev make autoconf automake pkg-config libncurses-dev
    libdwarf-dev libelf-dev libiberty-dev libdeflate-dev libzstd-dev liblzma-dev libjansson-dev
    libdebuginfod-dev libpcre2-dev)
core_test_packages=(libcmocka-dev python3 python3-pytest python3-pytest-xdist python3-zstandard g++
    binutils libc6-dbg libunwind-dev procps strace time tmux util-linux zstd)
guest_packages=(qemu-system-x86 busybox xz-utils)
# tests/e2e/suites.py keeps the core tests from using these.
extra_test_packages=(
    gcc-multilib g++-multilib clang lld mold llvm dwz musl-tools busybox          # toolchains
    libjemalloc2 libtcmalloc-minimal4 libmimalloc2.0 libaio-dev liburing-dev libboost-context-dev
    golang-go nodejs rustc default-jdk-headless ruby php-cli                      # runtimes
    redis-server redis-tools postgresql nginx-light openssh-server openssh-client sqlite3 git zsh
    valgrind uftrace fio stress-ng                                                # peers
    chromium chromium-driver python3-selenium "${guest_packages[@]}")

sanitizer_packages=(clang libclang-rt-dev)
sanitizer_flags="-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all"

say() {
    echo "dprof: $*" >&2
}

is_installed() {
    [ "$(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null | head -n 1)" = installed ]
}

# Ubuntu ships perf separately for each kernel, and newer releases ship gold apart from binutils.
# Python's own tests have its version in their name. The pattern serves until apt has its lists.
varying_extra_packages() {
    if grep -qs '^ID=ubuntu' /etc/os-release; then echo linux-tools-generic; else echo linux-perf; fi
    command -v ld.gold >/dev/null || echo binutils-gold
    command -v npm >/dev/null || echo npm
    apt-cache depends python3 2>/dev/null | sed -n 's/^ *Depends: \(python3\.[0-9]*\)$/lib\1-testsuite/p' |
        grep . || echo 'libpython3*-testsuite'
}

# The tests open exports in speedscope's own page.
install_speedscope() {
    [ -e "$build_folder/node_modules/speedscope" ] ||
        npm install --silent --no-save --ignore-scripts --prefix "$build_folder" speedscope@1.25.0 >&2
}

# The tests start their own sshd, redis-server and nginx, so installing must not start a service.
# A policy file that is there already has the last word.
install_without_services() {
    local policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
        trap 'rm -f /usr/sbin/policy-rc.d' EXIT
        printf '#!/bin/sh\nexit 101\n' >$policy
        chmod 755 $policy
    fi
    apt-get update -qq || echo "dprof: going on with the package lists that are here" >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" || exit
    for package in "$@"; do
        case $package in
        openssh-server) systemctl disable ssh.service ssh.socket 2>/dev/null ;;
        redis-server) systemctl disable redis-server.service 2>/dev/null ;;
        nginx-light) systemctl disable nginx.service 2>/dev/null ;;
        esac
    done
    exit 0
}

install_packages() {
    local package missing=() as_root=()
    if ! command -v apt-get >/dev/null; then
        say "this is not Debian or Ubuntu; it needs the equivalents of: $*"
        return
    fi
    for package in "$@"; do
        is_installed "$package" || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    if [ "$(id -u)" != 0 ]; then
        if ! command -v sudo >/dev/null; then
            say "there is no sudo; as root, run: apt-get install ${missing[*]}"
            exit 1
        fi
        as_root=(sudo)
    fi
    say "installing${as_root:+ with sudo}: ${missing[*]}"
    "${as_root[@]}" bash -c "$(declare -f install_without_services); install_without_services \"\$@\"" \
        install "${missing[@]}" >&2
}

# configure_in FOLDER [CONFIGURE-ARGUMENT...] configures the folder if need be.
configure_in() {
    local folder=$1
    shift
    [ -x "$source_folder/configure" ] || (cd "$source_folder" && autoreconf -i 2>&1 | { grep -v installing || true; } >&2)
    if [ -e "$source_folder/config.status" ]; then
        say "the source folder is configured in place; run \`make distclean\` there first"
        exit 1
    fi
    mkdir -p "$folder"
    if [ ! -e "$folder/Makefile" ]; then
        (cd "$folder" && "$source_folder/configure" --quiet "$@" >&2)
    elif [ /var/lib/dpkg/status -nt "$folder/config.status" ]; then
        # New packages, such as cmocka or gcc-multilib, can change what is built.
        (cd "$folder" && ./config.status --quiet --recheck >/dev/null && ./config.status --quiet)
    fi
}

build() {
    say "building in $build_folder"
    configure_in "$build_folder"
    make -s -C "$build_folder" -j"$(nproc)" "$@" >/dev/null
}
