# Each step of language.mir, with the flags that this script is given.
call() {
    lockstep run "$promises/language.mir" --repeat 2 --dim T=2 --step "$@"
}
for step in syntax ops control layers optimizers; do call "$step" "$@"; done
call replicas --input 'x=[[1, 2], [3, 4], [5, 6]]' "$@"
call inputs --input "$promises/inputs.jsonl" "$@"
