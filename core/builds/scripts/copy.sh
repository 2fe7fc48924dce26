# Copies the path $1 in the archive /.upload to $2, with the owner $3 and the mode $4, if any.
# A relative $2 starts at the directory $6, or else at the home of the user $5.
set -eu
source=$1 target=$2 owner=$3 mode=$4
fail() { echo "$1" >&2; exit 1; }
field() { awk -F: -v name="$2" -v n="$3" '$1 == name { print $n; exit }' "$1"; }
number() { case $2 in *[!0-9]*) field "$1" "$2" 3 ;; *) echo "$2" ;; esac; }

case $target in /*) ;; *) target=${6:-$(field /etc/passwd "$5" 6)}/$target ;; esac
case $target in */.) target=${target%.} ;; esac
uid=$(number /etc/passwd "${owner%:*}")
case $owner in
    *:*) gid=$(number /etc/group "${owner#*:}") ;;
    *) gid=$(field /etc/passwd "$owner" 4); gid=${gid:-$uid} ;;
esac
if [ -z "$uid" ] || [ -z "$gid" ]; then fail "there is no owner $owner"; fi

# tar mends a path that leaves the root, and only says so. Anything that it says is a refusal here.
mkdir /.unpacked
gzipped=
if [ "$(od -An -N2 -tx1 /.upload)" = ' 1f 8b' ]; then gzipped=-z; fi
refuse() { fail "the archive is damaged, or a path in it leaves its root: $1"; }
hard_links=$(tar $gzipped -tvf /.upload | grep -E -m1 '^[^l].* -> (/|(.*/)?\.\.(/|$))') &&
    refuse "$hard_links"
complaints=$(tar $gzipped -xof /.upload -C /.unpacked 2>&1) && [ -z "$complaints" ] ||
    refuse "$complaints"
source=/.unpacked/$source
[ -e "$source" ] || [ -L "$source" ] || fail "$1 is not among the uploaded files"
chown -hR "$uid:$gid" "$source"
if [ -n "$mode" ]; then find "$source" ! -type l -exec chmod "$mode" {} +; fi

# Directories that exist keep their owners and modes, and links to directories are followed.
merge() {
    local entry
    if [ -d "$1" ] && [ ! -L "$1" ] && [ -d "$2" ]; then
        for entry in "$1"/* "$1"/.[!.]* "$1"/..?*; do
            if [ -e "$entry" ] || [ -L "$entry" ]; then merge "$entry" "$2/${entry##*/}"; fi
        done
    else
        rm -f "$2"
        mv "$1" "$2"
    fi
}

# As in Docker, each directory that is new belongs to the owner of the copies.
make() {
    if [ ! -d "$1" ]; then
        make "$(dirname "$1")"
        if [ ! -d "$1" ]; then mkdir "$1"; chown "$uid:$gid" "$1"; fi # It may end in "..".
    fi
}

if [ -d "$source" ] && [ ! -L "$source" ]; then
    make "$target"
elif [ -d "$target" ] || [ "${target%/}" != "$target" ]; then
    target=${target%/}/${source##*/}
fi
make "$(dirname "$target")"
merge "$source" "$target"
rm -rf /.upload /.unpacked
