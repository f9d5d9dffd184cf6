# shellcheck shell=bash
# Shared by sweep and matrix: one run for each of many seeds, and a count over their summaries.

out=${OUT:-$(mktemp -d)}
mkdir -p "$out"
if [[ -z ${LOCKSTORM:-} ]]; then
    cargo build --quiet
    LOCKSTORM=$out/lockstorm
    cp "${CARGO_TARGET_DIR:-target}/debug/lockstorm" "$LOCKSTORM"
fi
export LOCKSTORM_BACKEND=${LOCKSTORM_BACKEND:-local}

# over_seeds SEEDS JOBS FLAG...: leaves in the file `results` each summary, with its run's `.exit`.
over_seeds() {
    local seeds=$1 jobs=$2
    shift 2
    results=$(mktemp "$out/summaries.XXXX")
    # shellcheck disable=SC2016 # The inner shell expands these.
    seq "$seeds" | xargs -P "$jobs" -I '{}' bash -c \
        'summary=$("$@"); code=$?; jq -c ".exit = $code" <<<"${summary:-null}" >"$0"' "$results.{}" \
        "$LOCKSTORM" "$@" --seed '{}' --json --out "$out" 2>>"$out/stderr.log"
    cat "$results".* >"$results"
}

# count JQ_CONDITION: how many of `results` meet it.
count() {
    jq -s "map(select($1)) | length" "$results"
}
