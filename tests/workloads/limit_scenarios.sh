# limit_scenarios.sh LEAKY SCENARIO...: each scenario leaves SCENARIO.dprof, and its target's id in SCENARIO.pid.
# It changes control groups and runs out of memory, so it is only for scripts/guest.
set -eu
[ -e /run/control/command ] || { echo "this is not a guest" >&2; exit 1; }
leaky=$1
shift

if [ -d /sys/fs/cgroup/memory ]; then
    groups=/sys/fs/cgroup/memory limit_file=memory.limit_in_bytes usage_file=memory.usage_in_bytes
    unlimited=-1 mount_options="-t cgroup -o memory"
else
    groups=/sys/fs/cgroup limit_file=memory.max usage_file=memory.current
    unlimited=max mount_options="-t cgroup2"
fi
# Such a user can't read the kernel's log.
nobody="setpriv --reuid=65534 --regid=65534 --clear-groups"
# $enter FOLDER COMMAND... runs the command in that group.
enter=/run/enter
printf '#!/bin/sh\necho $$ >"$1/cgroup.procs" && shift && exec "$@"\n' >$enter
chmod +x $enter

limit() { echo "$2" >"$1/$limit_file"; }
make_group() { mkdir "$1" && limit "$1" "$2"; }
make_parent() { make_group "$@" && { [ $unlimited = -1 ] || echo +memory >"$1/cgroup.subtree_control"; }; }
hear() { read -r _ <&4; }
go() { echo go >&3; }
run_out_in() { $enter "$1" "$leaky" 999 64 </dev/null || true; }

# Starts a command that ends in `leaky`, which then waits for `go`.
start() {
    mkfifo "/run/$name".{in,out}
    WAIT_FOR_GO=1 "$@" <"/run/$name.in" >"/run/$name.out" &
    target=$!
    exec 3>"/run/$name.in" 4<"/run/$name.out"
    hear
    echo $target >"$name.pid"
}

# attach [PREFIX...]
attach() {
    "$@" dprof record -o "$name.dprof" -c "${collect:-cpu}" -p $target 3>&- 4<&- &
    recorder=$!
    until [ -s "$name.dprof" ]; do kill -0 $recorder && sleep 0.1 || exit; done
}

# Lets the target end.
finish() {
    exec 3>&- 4<&-
    wait $target || true
    wait $recorder
}

# launch SCRIPT [PREFIX...]
launch() {
    "${@:2}" dprof record -o "$name.dprof" -c cpu -- sh -c "$1" </dev/null || true
}
leak_forever="echo \$\$ >\$name.pid; exec $leaky 999 8"

# Long enough for a reading of the limit.
rest() { sleep 2; }

# Its own group has the lower limit, but a sibling leaves less room under the parent's.
growing() {
    make_parent "$group" 160M
    make_group "$group/own" 150M
    make_group "$group/sibling" $unlimited
    $enter "$group/sibling" head -c 32M /dev/zero >/dev/shm/sibling
    start $enter "$group/own" "$leaky" 60 1
    collect=cpu,heap attach
    go && hear
    finish
    rm /dev/shm/sibling
}

# The target idles in a container, under a group that holds 16 MiB each of tmpfs and page cache. That group
# gets another limit, and the target then moves to a group whose limit is removed.
changing() {
    make_parent "$group" 64M
    make_group "$group/own" $unlimited
    make_group "$group-next" 80M
    $enter "$group/own" sh -c 'head -c 16M "$(command -v qemu-system-x86_64)" >/dev/shm/copy'
    [ "$(cat "$group/$usage_file")" -gt $((32 << 20)) ]
    start $enter "$group/own" unshare --cgroup --mount "$leaky"
    attach
    rest && limit "$group" 96M
    rest && echo $target >"$group-next/cgroup.procs"
    rest && limit "$group-next" $unlimited
    rest && go
    finish
    rm /dev/shm/copy
}

launched() {
    make_group "$group" 64M
    launch "echo \$\$ >$group/cgroup.procs; $leak_forever"
}

child() {
    make_group "$group" 64M
    launch "$enter $group sh -c '$leak_forever'; true"
}

# SysRq calls the machine's OOM killer. A real shortage would thrash for a long time first.
machine() {
    start choom -n 1000 -- "$leaky"
    attach
    go && hear
    echo f >/proc/sysrq-trigger
    wait $target || true
    finish
}

# dprof is in the container too, where the log's ids are of no use.
contained() {
    make_group "$group" 128M
    launch "$leak_forever" $enter "$group" unshare --cgroup --pid --fork --mount-proc \
        sh -c "umount $groups && mount $mount_options none $groups && \"\$@\"" sh
}

unprivileged() {
    make_group "$group" 64M
    start $enter "$group" $nobody "$leaky" 999 2
    attach $nobody
    go
    finish
}

# The group is gone by the time that dprof sees the end.
deleted() {
    make_group "$group" 64M
    start $enter "$group" $nobody "$leaky" 40 20
    attach $nobody
    go && hear && rest
    kill -STOP $recorder
    run_out_in "$group"
    wait $target || true
    rmdir "$group"
    kill -CONT $recorder
    exec 3>&- 4<&-
    wait $recorder
}

# bystander USER-PREFIX VICTIM-GROUP ENDING [MIB]: dprof is stopped, so that both ends fall into one tick.
bystander() {
    start $enter "$group" $1 "$leaky" "${4:-0}" 20
    attach $1
    go && hear
    [ -z "${4:-}" ] || rest
    kill -STOP $recorder
    run_out_in "$2"
    $3
    exec 3>&- 4<&-
    wait $target || true
    kill -CONT $recorder
    wait $recorder
}
kill_target() { kill -KILL $target; }

killed_beside() {
    make_group "$group" 64M
    bystander "" "$group" kill_target
}

exited_beside() {
    make_group "$group" 64M
    bystander "$nobody" "$group" true
}

killed_elsewhere() {
    make_group "$group" 64M
    make_group "$group-other" 16M
    bystander "$nobody" "$group-other" kill_target 40
}

# `changing` mostly sleeps, so the others run meanwhile.
export name
sleeper=
for name; do
    group=$groups/$name
    echo "$name, at $SECONDS s" >&2
    if [ "$name" = changing ]; then
        changing &
        sleeper=$!
    else
        $name
    fi
done
[ -z "$sleeper" ] || wait $sleeper
