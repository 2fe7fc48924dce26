# Gives `user` what steps that ran as root have left in its home, in /usr/local and in /code.
set -eu
owner=$(awk -F: '$1 == "user" { print $3 ":" $4; exit }' /etc/passwd)
if [ -n "$owner" ] && [ -d /home/user ]; then
    find /home/user ! -user "${owner%:*}" -exec chown -h "$owner" {} +
fi
for directory in /usr/local /code; do
    if [ -d $directory ]; then find $directory ! -type l ! -perm -666 -exec chmod a+rwX {} +; fi
done

# An authority's certificate that a step has only put in its place is trusted too, as on E2B.
for certificate in $(find /usr/local/share/ca-certificates -name '*.crt' 2> /dev/null); do
    if [ ! -e "/etc/ssl/certs/$(basename "$certificate" .crt).pem" ]; then
        update-ca-certificates > /dev/null || true
        break
    fi
done

# Docker's images keep apt from starting services, which suits a build but not a sandbox.
if [ -e /etc/space/use-systemd ] && grep -qs 'exit 101' /usr/sbin/policy-rc.d; then
    rm /usr/sbin/policy-rc.d
fi
