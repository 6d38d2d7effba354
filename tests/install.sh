#!/usr/bin/env bash
# Installs the last commit in both ways that a user can, and runs each binary away from any source.
# The builds are unoptimised and share the checkout's target folder, so dependencies are built once.
# The checkout's own crates are cleaned out of that folder.
set -euo pipefail
checkout=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-$checkout/target}")
scratch=$(mktemp --directory)
server=

# Cargo gives these crates the same names in the target folder wherever their source is, and would
# take one copy's build for another's.
forget_our_crates() {
    (cd "$checkout" && cargo clean --quiet --workspace --target-dir "$target")
}

finish() {
    [[ -z $server ]] || { kill "$server" && wait "$server"; } || true
    forget_our_crates
    rm -rf "$scratch"
}
trap finish EXIT

# Usage: install_as NAME CARGO_INSTALL_ARGUMENTS...
install_as() {
    forget_our_crates
    cargo install --quiet --debug --target-dir "$target" --root "$scratch/$1" "${@:2}"
}

# Serves the brand in the current folder, or the built-in one, and fetches a page of each kind.
check_dev() {
    local jobledger=$1 service=$2 data url
    data=$(mktemp --directory --tmpdir="$scratch")
    "$jobledger" dev --port 0 --data "$data" >"$data.log" 2>&1 &
    server=$!
    for _ in $(seq 600); do
        if [[ -e $data/credentials.json ]] || ! kill -0 "$server"; then break; fi
        sleep 0.2
    done
    [[ -e $data/credentials.json ]] || { cat "$data.log" && return 1; }
    url=$(grep --only-matching --max-count=1 'http://localhost:[0-9]*' "$data/credentials.json")
    for path in /readyz "/$service.json" /jobs /docs /assets/pages.css; do
        curl --fail --silent --show-error --noproxy '*' --output /dev/null "$url$path"
    done
    kill "$server"
    wait "$server"
    server=
}

check() {
    local jobledger=$scratch/$1/bin/jobledger services
    cd "$(mktemp --directory --tmpdir="$scratch")"
    check_dev "$jobledger" translation
    "$jobledger" init acme >/dev/null
    cd acme
    services=(services/*.toml)
    check_dev "$jobledger" "$(basename "${services[0]}" .toml)"
    echo "The binary from $1 runs dev and init."
}

unset JOBLEDGER_DATABASE_URL JOBLEDGER_READ_URL JOBLEDGER_SECRET JOBLEDGER_SCHEMA
cd "$scratch"
git clone --quiet "$checkout" source
install_as git --locked --git "file://$scratch/source" jobledger

(cd source && cargo package --quiet --workspace --locked --no-verify --target-dir "$scratch/packaged")
mkdir crates
patches=()
for archive in packaged/package/*.crate; do
    name=$(basename "${archive%-*}")
    mkdir "crates/$name"
    tar --extract --file "$archive" --directory "crates/$name" --strip-components=1
    [[ $name == jobledger ]] || patches+=(--config "patch.crates-io.$name.path='$scratch/crates/$name'")
done
rm -rf source
# The packaged lock file looks for the siblings in a registry. This changes only their entries.
(cd crates/jobledger && cargo update --quiet --workspace "${patches[@]}")
install_as package --locked --path crates/jobledger "${patches[@]}"
rm -rf crates

check git
check package
