# Makes the account $1 unless it exists. Edits the files, because not every image has useradd.
set -eu
name=$1
has() { cut -d: -f"$2" "$1" | grep -qxF -- "$3"; }
if has /etc/passwd 1 "$name"; then exit 0; fi

# A number that is an account's id becomes a second name for it, with the same home and groups.
known=$(awk -F: -v id="$name" '$3 == id "" { print; exit }' /etc/passwd)
if [ -n "$known" ]; then
    echo "$name:${known#*:}" >> /etc/passwd
    if [ -f /etc/shadow ]; then echo "$name:!:20000::::::" >> /etc/shadow; fi
    groups=$(awk -F: -v old="${known%%:*}" -v new="$name" \
        '{ print $0 (index("," $4 ",", "," old ",") ? "," new : "") }' /etc/group)
    echo "$groups" > /etc/group
    exit 0
fi

case $name in
    *[!0-9]*)
        id=1000
        while has /etc/passwd 3 $id || has /etc/group 3 $id; do id=$((id + 1)); done
        ;;
    *) id=$name ;;
esac
has /etc/group 1 "$name" || echo "$name:x:$id:" >> /etc/group
group=$(awk -F: -v name="$name" '$1 == name { print $3; exit }' /etc/group)
echo "$name:x:$id:$group::/home/$name:/bin/bash" >> /etc/passwd
if [ -f /etc/shadow ]; then echo "$name:!:20000::::::" >> /etc/shadow; fi
if [ ! -d "/home/$name" ]; then
    mkdir -p "/home/$name"
    if [ -d /etc/skel ]; then cp -a /etc/skel/. "/home/$name"; fi
    chown -R "$id:$group" "/home/$name"
fi
chown "$id:$group" "/home/$name"
