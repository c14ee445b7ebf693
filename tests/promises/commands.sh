# What a script may rely on: flags, files, exit statuses and the keys of JSON documents.
cp "$promises"/{model.mir,checkpoint.mir,rows.csv,weights.safetensors} .
keys() {
    local document
    document=$(cat)
    for key; do grep -q "\"$key\":" <<<"$document" && echo "has $key"; done
}
status() {
    "$@" >/dev/null 2>&1 && echo "status 0" || echo "status $?"
}

lockstep evaluate model.mir --weights weights.safetensors --data rows.csv --json
lockstep predict model.mir --weights weights.safetensors --data rows.csv --column x=a,b
lockstep train model.mir --data rows.csv --epochs 2 --batch 4 --replicas 2 --seed 3 -D WIDTH=3 --validation-split 0.3 \
    --schedule lr=cosine:0.1,end=0.01 --log-dir log --save saved.safetensors --json
head -n 1 log/history.csv
lockstep inspect saved.safetensors --json | keys tensors name dtype shape metadata
lockstep summary model.mir --step predict --json | keys variables steps inputs outputs flops kernels arena_bytes layers
lockstep devices --json | keys version devices back_ends
lockstep export model.mir --step predict --weights weights.safetensors --batch 6 -o bundle
ls bundle
lockstep predict bundle/libmodel.so --weights bundle/model.safetensors --data rows.csv --column x=a,b -o labels.csv
cat labels.csv

mkdir run
cp "$promises/checkpoint-000000007.safetensors" run
seq 0 9 >numbers.csv
lockstep train checkpoint.mir --data row=numbers.csv --checkpoint run --epochs 3 --batch 3 --seed 5 \
    --validation-data row=numbers.csv --schedule lr=cosine:2,warmup=2 --json
lockstep run checkpoint.mir --step peek --weights run

status lockstep check model.mir
status lockstep check absent.mir
status lockstep check model.mir --no-such-flag
