# Puts the unpacked image in place of the puller, and gives it the least that a sandbox needs.
# $1 is the host name and $2 the name server.
set -eu
mv /etc/ssl/certs/ca-certificates.crt /usr/bin/bash-static /.image
cd /
awk '$2 ~ "^/var/" { print $2 }' /proc/mounts | xargs -r umount # Those of --container-nesting.
for name in * .[!.]*; do
    case $name in proc | sys | dev | run | .image) ;; *) rm -rf -- "$name" ;; esac
done
cd /.image/root
rm -rf proc sys dev run .image
for name in * .[!.]* ..?*; do
    if [ -e "$name" ] || [ -L "$name" ]; then mv -- "$name" /; fi
done
cd /

mkdir -p /etc/ssl/certs /root /tmp
chmod 1777 /tmp
grep -qs '^root:' /etc/passwd || echo 'root:x:0:0:root:/root:/bin/sh' >> /etc/passwd
grep -qs '^root:' /etc/group || echo 'root:x:0:' >> /etc/group
rm -f /etc/hostname /etc/hosts /etc/resolv.conf
echo "$1" > /etc/hostname
echo "nameserver $2" > /etc/resolv.conf
printf '127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost ip6-localhost\n' "$1" > /etc/hosts
# Every sandbox's variables name this bundle, whichever family the image is from.
[ -s /etc/ssl/certs/ca-certificates.crt ] || cp /.image/ca-certificates.crt /etc/ssl/certs/
mv /.image/bash-static /.bash-static
rm -r /.image
