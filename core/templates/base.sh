# Turns a plain Debian tree into the base template. Runs inside that tree, with $hostname and
# $nameserver set.
set -eu

# clear_console fails without a console. After `set -e`, that would become the status of `exit 0`.
sed -i 's/clear_console -q$/& || true/' /etc/skel/.bash_logout
useradd --create-home --shell /bin/bash --groups sudo,systemd-journal user
chmod 755 /home/user
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user

# `pip install` and `npm install -g` work without sudo or a virtual environment.
mkdir /code
chmod -R a+rwX /usr/local /code

# corepack fetches the release of yarn that a project asks for, or else yarn 1. Its links are outside
# /usr/local, so that `npm install -g yarn` finds the name free.
corepack enable --install-directory /usr/bin yarn
# Debian's node-gyp is a module of Debian's Python.
echo python=/usr/bin/python3 >> /etc/npmrc

# This image leaves manuals out, but packages that come later expect their places.
rm /etc/dpkg/dpkg.cfg.d/99mmdebstrap
for section in 1 2 3 4 5 6 7 8; do mkdir -p /usr/share/man/man$section; done
echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections

# systemd starts when it is first called. Each sandbox then makes up a machine id of its own.
mkdir /etc/space
touch /etc/space/use-systemd
: > /etc/machine-id
rm -f /var/lib/dbus/machine-id

# Every command runs in a login shell. Debian's profile would replace the caller's PATH, and it
# forks, which fails just when a user needs a shell to empty a full process table.
cat > /etc/profile <<'PROFILE'
if [ -n "${PS1-}" ] && [ -n "${BASH-}" ]; then . /etc/bash.bashrc; fi
for script in /etc/profile.d/*.sh; do
    if [ -r "$script" ]; then . "$script"; fi
done
unset script
PROFILE

# The tree arrives with the build machine's names in it.
rm -f /etc/hostname /etc/resolv.conf
echo "$hostname" > /etc/hostname
echo "nameserver $nameserver" > /etc/resolv.conf
printf '127.0.0.1 localhost\n127.0.1.1 %s\n::1 localhost ip6-localhost\n' "$hostname" > /etc/hosts
