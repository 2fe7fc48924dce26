# Gives an image what clients expect to find in a sandbox. A line that starts with "warning: " is one.
# Exits with 75 if a package manager failed, so that another day may do better.
set -eu

has() { # `command -v` would find this shell's own applets.
    for directory in /usr/local/sbin /usr/local/bin /usr/sbin /usr/bin /sbin /bin; do
        if [ -x "$directory/$1" ]; then return 0; fi
    done
    return 1
}

incomplete=75 status=0 packages_of_ss=iproute2 packages_of_pgrep=procps for_trust=ca-certificates
programs='bash sudo curl git jq socat ss pgrep' packages_of_systemctl='systemd dbus'
if has apt-get; then
    # A step that installs git or procps expects what they recommend, but would find them installed.
    programs="$programs systemctl ssh less patch killall"
    packages_of_ssh=openssh-client packages_of_killall=psmisc
    for_trust='ca-certificates p11-kit-modules'
    # Nobody can answer a package's questions, and tzdata would wait for ever.
    echo 'debconf debconf/frontend select Noninteractive' | debconf-set-selections || true
    refresh() { apt-get update -qq || true; } # One source that is gone need not stop the others.
    add() { DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@"; }
elif has apk; then
    refresh() { :; }
    add() { apk add --quiet --no-cache "$@"; }
elif has dnf || has microdnf || has yum; then
    programs="$programs systemctl" packages_of_ss=iproute packages_of_pgrep=procps-ng
    for manager in yum microdnf dnf; do if has $manager; then installer=$manager; fi; done
    refresh() { :; }
    add() { $installer install -y "$@"; }
else
    refresh() { false; }
    incomplete=0
fi

wanted=
for program in $programs; do
    if ! has "$program"; then eval "wanted=\"\$wanted \${packages_of_$program:-$program}\""; fi
done
if [ -n "$wanted" ] && refresh; then
    echo "Installing:$wanted"
    resolver=$(cat /etc/resolv.conf)
    # One that the distribution lacks must not keep out the rest.
    add $for_trust $wanted || for package in $wanted; do add "$package" || true; done
    rm -f /etc/resolv.conf # Ubuntu's systemd makes it a link.
    echo "$resolver" > /etc/resolv.conf
fi

mkdir -p /bin /code /usr/local/bin /etc/sudoers.d
if [ ! -x /bin/bash ]; then
    echo 'warning: This image has no /bin/bash, so it was given a statically linked one.'
    rm -f /bin/bash
    mv /.bash-static /bin/bash
fi
rm -f /.bash-static
for program in $programs; do
    if ! has "$program"; then
        echo "warning: No package manager could supply $program, so it is missing."
        status=$incomplete
    fi
done

echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' > /etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user
chmod -R a+rwX /usr/local /code

mkdir -p /etc/space
touch /etc/space/use-systemd
# Each sandbox makes up a machine id of its own, unless systemd finds one in either of these.
if [ -f /etc/machine-id ]; then : > /etc/machine-id; fi
rm -f /var/lib/dbus/machine-id

# clear_console fails without a console. After `set -e`, that would become the status of `exit 0`.
for file in /etc/skel/.bash_logout /root/.bash_logout /home/*/.bash_logout; do
    if [ -f "$file" ]; then sed -i 's/clear_console -q$/& || true/' "$file"; fi
done

# Every command runs in a login shell, and most profiles would replace the image's PATH.
if [ -s /etc/profile ]; then
    sed -i '1i given_path=$PATH' /etc/profile
    mkdir -p /etc/profile.d
    echo 'PATH=${given_path:-$PATH}; unset given_path' > /etc/profile.d/00-given-path.sh
fi
exit $status
