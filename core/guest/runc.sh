# Stands in for runc under Docker, so that its containers and builds trust the gateway too.
# The certificates go under /dev, and the variables only to runc, so no image keeps either.
trusted=/dev/ca-certificates.crt
add_variables='($names | split(" ") | map(. + "=")) - [.env[]? | sub("=.*"; "="; "s")]
    | map(. + $trusted)'

edit() { # A file is left as it is if jq is missing or fails.
    jq --arg trusted $trusted --arg source "$3" --arg names "@TRUST_NAMES@ GIT_SSL_CAINFO" \
        "def trusting: .env += ($add_variables); $2" "$1" > "$1.new" && cat "$1.new" > "$1"
    rm -f "$1.new"
}

trust_in_bundle() {
    root=$(cd "$1" && realpath "$(jq -r .root.path config.json)") || return
    own=$(realpath "$root/etc/ssl/certs/ca-certificates.crt")
    case $own in "$root"/*) [ -f "$own" ] ;; *) false ;; esac || own=/dev/null
    { cat "$own"; echo; cat /etc/ssl/certs/ca-certificates.crt; } > "$1/ca.crt" || return
    chmod 644 "$1/ca.crt"
    edit "$1/config.json" '.process |= trusting | .mounts +=
        [{destination: $trusted, source: $source, type: "bind", options: ["bind", "ro"]}]' "$1/ca.crt"
}

previous=
for word; do
    case $previous in
        --bundle) trust_in_bundle "$word" ;;
        --process) edit "$word" trusting ;;
    esac
    previous=$word
done < /dev/null > /dev/null 2>&1
PATH=${PATH#*:} exec runc "$@"
