# Turns PID 1 of the user's processes into systemd, in a machine that is already in use.
# `init.c` runs this, with the two sockets on which a first caller may be waiting as descriptors 3
# and 4. What this writes is under /run, so the image's own settings in /etc come first.
units=/run/systemd/system

# The first two would hide or delete the user's files. The rest look after what is the host's, such
# as hardware, the clock and the network, or would take apt's lock, or repeat its work.
for unit in tmp.mount systemd-tmpfiles-clean.timer systemd-remount-fs.service \
    systemd-firstboot.service systemd-repart.service dev-hugepages.mount systemd-binfmt.service \
    getty.target console-getty.service systemd-udevd.service systemd-udev-trigger.service \
    systemd-modules-load.service systemd-timesyncd.service systemd-resolved.service \
    systemd-networkd.service systemd-networkd.socket systemd-networkd-wait-online.service \
    sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount \
    fstrim.timer e2scrub_all.timer e2scrub_reap.service apt-daily.timer apt-daily-upgrade.timer \
    dnf-makecache.timer dpkg-db-backup.timer motd-news.timer \
    ldconfig.service systemd-journal-catalog-update.service; do
    ln -s /dev/null $units/$unit
done

write() { mkdir -p "${1%/*}" && cat > "$1"; }

write $units/systemd-tmpfiles-setup.service.d/keep-files.conf <<UNIT
[Service]
ExecStart=
ExecStart=systemd-tmpfiles --create --exclude-prefix=/dev
UNIT

# systemd takes D-Bus's socket over, but not its own. So the first callers of that are relayed.
write $units/early-callers.socket <<UNIT
[Unit]
Description=Calls that came before systemd had started
[Socket]
ListenStream=/run/systemd/early
SocketMode=0600
UNIT
write $units/early-callers.service <<UNIT
[Unit]
Description=Relay of the calls that came before systemd had started
[Service]
ExecStart=/lib/systemd/systemd-socket-proxyd /run/systemd/private
UNIT
mkdir -p $units/sockets.target.wants
ln -s ../early-callers.socket $units/sockets.target.wants/

for unit in docker containerd; do
    write $units/$unit.service.d/trust.conf <<UNIT
[Service]
Environment=PATH=/run/space/bin/docker:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
UNIT
done

write /run/systemd/system.conf.d/space.conf <<SETTINGS
[Manager]
DefaultEnvironment=@TRUST_ENV@
DefaultOOMScoreAdjust=500
DefaultTasksMax=infinity
SETTINGS
write /run/systemd/journald.conf.d/space.conf <<SETTINGS
[Journal]
SystemMaxUse=64M
SETTINGS

# systemd manages the cgroup above the one of this name. Watchdogs would all fire after a pause.
mkdir -p /sys/fs/cgroup/init.scope && echo 0 > /sys/fs/cgroup/init.scope/cgroup.procs
export container=space LISTEN_PID=1 LISTEN_FDS=2
exec /lib/systemd/systemd --system --show-status=no --log-target=journal --service-watchdogs=no
