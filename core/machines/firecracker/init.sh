#!/busybox sh
# The first process of a microVM: mounts the disks, raises the link and runs `init.c`.
# The host fills in each @NAME@; $max_processes comes from the kernel's command line.
set -eu
/busybox mkdir -p /bin /cgroup /dev /proc /root
/busybox --install -s /bin
export PATH=/bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
exec < /dev/null
for module in /modules/*; do insmod "$module"; done

attach() { mkdir -p "/root$3"; mount -t "$1" -o "$4" "$2" "/root$3"; }
attach ext4 /dev/vda / noatime,noinit_itable
attach proc proc /proc nosuid,nodev,noexec
attach sysfs sys /sys nosuid,nodev,noexec
attach devtmpfs dev /dev nosuid
attach devpts devpts /dev/pts nosuid,noexec,ptmxmode=0666,mode=0620,gid=5
attach mqueue mqueue /dev/mqueue nosuid,nodev,noexec
attach tmpfs shm /dev/shm nosuid,nodev,mode=1777
attach tmpfs run /run nosuid,nodev,mode=755,size=12%
attach tmpfs lock /run/lock nosuid,nodev,noexec,mode=1777,size=5m
attach ext4 /dev/vdb @TOOLS@ ro,nosuid,nodev
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
# Opening one of these loads its module.
mkdir /dev/net
mknod -m 666 /dev/net/tun c 10 200
mknod -m 600 /dev/loop-control c 10 237
chmod 666 /dev/fuse
echo @TOOLS@/bin/modprobe > /proc/sys/kernel/modprobe
# An image's own modprobe looks here.
modules=/lib/modules/$(uname -r)
inside() { chroot /root @TOOLS@/bin/busybox "$@"; }
inside mkdir -p /lib/modules && inside ln -sfn "@TOOLS@$modules" "$modules" || true

# The kernel keeps 7% of a small machine free for huge pages. This is about what it would otherwise.
awk '/MemTotal/ { print 2048 + int($2 / 512) }' /proc/meminfo > /proc/sys/vm/min_free_kbytes

# The workload cannot take the last of the memory or the pids, so the agent always answers.
# favordynmods: without it, each command waits milliseconds to join the workload's cgroup.
mount -t cgroup2 -o favordynmods cgroup /cgroup
cd /cgroup
echo +cpu +memory +pids > cgroup.subtree_control
mkdir workload workload/commands agent
available=$(awk '/MemAvailable/ { print $2 }' /proc/meminfo)
echo $((available > 65536 ? available - 24576 : available * 5 / 8))K > workload/memory.max
echo "$max_processes" > workload/pids.max
echo 65536 > /proc/sys/kernel/threads-max
echo 65536 > /proc/sys/fs/inotify/max_user_watches
exec 3> workload/commands/cgroup.procs 4> agent/cgroup.procs
echo 0 > workload/cgroup.procs
cd /
ulimit -n 65536
ulimit -u 65536

hostname @HOSTNAME@
echo 1 > /proc/sys/net/ipv6/conf/@GUEST_DEVICE@/disable_ipv6
ip link set lo up
ip address add @GUEST_ADDRESS@/@PREFIX_LENGTH@ dev @GUEST_DEVICE@
ip link set @GUEST_DEVICE@ up
ip route add default via @HOST_ADDRESS@

umount /proc /dev || true
exec env -i @AGENT_ENV@ /busybox switch_root /root @INIT@
