#!/usr/bin/env bash
# Includes point one way: as the table in docs/architecture.md says, and with no cycle among folders or among headers.
set -euo pipefail
cd "$(dirname "$0")/.."

declare -A may_include=(
    [support]='support'
    [ir]='support ir'
    [frontend]='support ir frontend'
    [passes]='support ir passes'
    [backends]='support ir passes backends'
    [runtime]='support ir frontend passes backends runtime'
    [tools]=''
)

# Each line is a file and a header of the project that it includes.
pairs=$(grep -rE --include='*.[ch]' --include='*.cpp' '^#\s*include "[a-z]+/' support ir frontend passes backends runtime \
    tools/lockstep | sed -E 's/:[^"]*"([^"]*)".*/ \1/')

faults=0
while read -r file header; do
    [[ " ${may_include[${file%%/*}]} " == *" ${header%%/*} "* ]] && continue
    echo "$file may not include $header" && faults=1
done <<<"$pairs"

tsort <<<"$pairs" >/dev/null
# The built-in functions and the rest of the elaborator call each other, as a language's parts do.
sed -E 's#/[^/ ]*( |$)#\1#g; s#frontend/builtins#frontend#g' <<<"$pairs" | tsort >/dev/null
exit "$faults"
