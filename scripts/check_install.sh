#!/usr/bin/env bash
# Install a wheel and a git URL, each into a fresh venv outside the checkout, and run the demo to a report.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export UNPROBE_CACHE="$scratch/cache"

check() {
    "${PYTHON:-python3}" -m venv "$scratch/$1"
    (
        cd "$scratch/$1"
        bin/pip install --quiet --no-compile -c "$checkout/constraints.txt" "$2"
        bin/unprobe run --out run
        test -s run/report.html
        test -f lib/python*/site-packages/unprobe/py.typed
        ! bin/unprobe run --out run --workers 2 2>refusal.txt || exit 1
        grep -q "cluster extra" refusal.txt
    )
    echo "The $1 install ran to a report."
}

"${PYTHON:-python3}" -m build --wheel --outdir "$scratch/dist" "$checkout" >/dev/null
check wheel "$scratch"/dist/*.whl
check git "git+file://$checkout"
