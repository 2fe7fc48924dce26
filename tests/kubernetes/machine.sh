#!/bin/sh
# Boots a stand-in for a machine, on which a real kubelet cannot change this one.
# Usage: machine.sh HOME ROOT. HOME/files is laid over ROOT, and HOME's name is the cgroup's.
set -eu
home=$1 root=$1/root cgroup=${1##*/}
hierarchies=$(findmnt --list --noheadings --types cgroup,cgroup2 --output TARGET)

if [ $$ != 1 ]; then
    for each in $hierarchies; do
        mkdir "$each/$cgroup"
        cd "$each/$cgroup"
        [ ! -e memory.limit_in_bytes ] || echo 6G > memory.limit_in_bytes
        [ ! -e memory.max ] || echo 6G > memory.max
        [ ! -e ../cpuset.mems ] || for file in cpuset.cpus cpuset.mems; do cat ../$file > $file; done
        echo $$ > cgroup.procs
    done
    # Unlike `unshare --fork`, this leaves no parent behind in the cgroup.
    exec unshare --mount --net --pid --ipc --uts --cgroup \
        sh -c 'sh "$@" & echo $! > "$2/pid"' sh "$0" "$@"
fi

# On v2, a cgroup that has processes cannot hand its controllers down.
if [ -e /sys/fs/cgroup/cgroup.procs ]; then
    mkdir "/sys/fs/cgroup/$cgroup/system"
    echo 0 > "/sys/fs/cgroup/$cgroup/system/cgroup.procs"
fi

# containerd cannot put its overlays on an overlay, so /var/lib is a plain directory.
mkdir "$root" "$home/work" "$home/disk"
mount -t overlay -o "lowerdir=$2,upperdir=$home/files,workdir=$home/work" root "$root"
mount --bind "$home/disk" "$root/var/lib"
mount -t tmpfs run "$root/run"

# A kubelet rewrites the kernel's settings. Only those of its own network are writable, and the
# others that it insists on writing are plain files.
mount -t proc proc "$root/proc"
mount --bind "$root/proc/sys/net" "$root/proc/sys/net"
mount --rbind "$root/proc/sys" "$root/proc/sys"
mount -o remount,bind,ro "$root/proc/sys"
for setting in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
    kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
    echo 0 > "$home/${setting##*/}"
    mount --bind "$home/${setting##*/}" "$root/proc/sys/$setting"
done
mount -t sysfs -o ro sys "$root/sys"
[ -e /sys/fs/cgroup/cgroup.procs ] || mount -t tmpfs cgroups "$root/sys/fs/cgroup"
for each in $hierarchies; do
    mount --mkdir --bind "$each/$cgroup" "$root$each"
done

# A privileged pod gets every device in /dev, so it has none of this machine's disks.
mount -t tmpfs -o mode=755 dev "$root/dev"
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty /dev/loop-control "$root/dev"
mount --mkdir -t tmpfs shm "$root/dev/shm"
mount --mkdir -t devpts -o newinstance,ptmxmode=666 pts "$root/dev/pts"
ln -s pts/ptmx /proc/self/fd "$root/dev"
ln -s null "$root/dev/kmsg"  # The kubelet insists on reading the kernel's log.
for number in $(seq 0 255); do mknod "$root/dev/loop$number" b 7 "$number"; done

cd "$root"
pivot_root . mnt
umount --lazy /mnt
mount --make-rshared /
export PATH=/usr/local/bin:/usr/sbin:/usr/bin
exec sh /init
