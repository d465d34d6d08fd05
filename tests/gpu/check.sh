#!/bin/sh
# On each GPU: tests the ops, compares a model's logits with the CPU's, and times and profiles it. It needs no network.
set -eu

usage() {
    cat <<END
usage: $0 [OPTION]... [DEVICE]...

  DEVICE               A name from tenon devices (default: every GPU)
  --llama-bench PATH   Also time this llama-bench, on its own back ends and on Tenon's
  --model FILE         Give it this model, and not the random one
  --output FOLDER      Where the report and the profiles go (default: gpu-report)
  --software           Take a software Vulkan device, with few ops and a tiny model
END
}

llama_bench='' own_model='' output=gpu-report software='' devices=''
while [ $# -gt 0 ]; do
    case $1 in
        --llama-bench) llama_bench=${2:?$1 needs a path} && shift ;;
        --model) own_model=${2:?$1 needs a file} && shift ;;
        --output) output=${2:?$1 needs a folder} && shift ;;
        --software) software=yes ;;
        -h | --help) usage && exit ;;
        -*) usage >&2 && exit 2 ;;
        *) devices="$devices $1" ;;
    esac
    shift
done

mkdir -p "$output"
work=$(realpath "$(mktemp -d "$output/work.XXXXXX")")
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

here=$(dirname "$(realpath "$0")")
tar -xzf "$here/spare.tar.gz" -C "$work"
# The machine's own libraries come first, since its driver may need newer ones than the spares.
search=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}/usr/lib/$(uname -m)-linux-gnu:/usr/lib64:/usr/lib:$work/spare
bundled() {
    program=$1
    shift
    LD_LIBRARY_PATH=$search "$here/bin/$program" "$@"
}

prompt=512 generated=128 size=full filter='*'
if [ -n "$software" ]; then
    export TENON_VULKAN_SOFTWARE=1
    prompt=32 generated=2 size=tiny filter='*SumsAndRanks*'
fi
listing=$(bundled tenon devices)
[ -n "$devices" ] || devices=$(echo "$listing" | sed -nE 's/^((CUDA|Vulkan)[0-9]+):.*/\1/p')
if [ -z "$devices" ]; then
    printf 'There is no GPU to check. The devices are:\n%s\n' "$listing" >&2
    exit 1
fi

model=$work/random.gguf

# Most of their time goes to the reference back end, so they are shared among the cores, and get two minutes.
test_ops() {
    shards=$(nproc)
    [ "$shards" -le 8 ] || shards=8
    # That program has the back ends linked in, and would look for the CUDA module in its own folder.
    case $1 in CUDA*) module=$here/lib/libtenon-cuda.so ;; *) module='' ;; esac
    for shard in $(seq 0 $((shards - 1))); do
        LD_LIBRARY_PATH=$search TENON_TEST_DEVICE=$1 TENON_CUDA_MODULE=${TENON_CUDA_MODULE-$module} \
            GTEST_TOTAL_SHARDS=$shards GTEST_SHARD_INDEX=$shard timeout 120 "$here/bin/gpu_ops" \
            --gtest_filter="$filter" >"$work/ops.$shard" 2>&1 || echo "exit status $?" >>"$work/ops.$shard" &
    done
    wait
    cat "$work"/ops.* >"$output/$1-ops.txt"
    passed=$(grep -c '^\[ *OK \]' "$output/$1-ops.txt") || true
    if grep -q '^\[  FAILED' "$output/$1-ops.txt" || grep '^exit status' "$output/$1-ops.txt" | grep -qv ' 124$'; then
        echo "$1: the ops DISAGREE with the reference back end; see $output/$1-ops.txt"
        return 1
    elif grep -q '^exit status' "$output/$1-ops.txt"; then
        echo "$1: the ops agree in $passed tests, and the rest DID NOT FINISH; see $output/$1-ops.txt"
        return 1
    fi
    echo "$1: the ops agree with the reference back end in $passed tests"
}

# After one batch and one single token, so that both kinds of product have a part.
save_logits() {
    bundled tenon run -m "$model" -p abcdefghijklmnopqrstuvwxyz012 -b 32 -n 0 -dev "$1" -ngl all \
        --save-logits "$work/$1.logits" >/dev/null 2>"$work/log" || ! cat "$work/log"
}

compare_logits() {
    save_logits "$1" && printf '%s: ' "$1" && bundled gpu_tool compare "$work/$1.logits" "$work/CPU.logits"
}

profile() {
    rm -f "$work/trace.json"
    (
        export TENON_TRACE="$work/trace.json"
        bundled tenon bench -m "$model" -dev "$1" -ngl all -r 2 -p "$3" -n "$4" >/dev/null
    ) && bundled gpu_tool profile "$work/trace.json" >"$output/$1-$2.txt" &&
        echo "$1: the profile of $2 is in $output/$1-$2.txt"
}

time_llama_bench() {
    set -- "$llama_bench" -m "${own_model:-$model}" -ngl 99 -fa 1 -p $prompt -n $generated -r 3
    printf '\n== llama-bench on its own back ends\n' && "$@" &&
        printf "\n== llama-bench on Tenon's\n" && bundled tenon exec --gpu tenon -- "$@"
}

check_all() {
    status=0
    echo "$listing"
    bundled gpu_tool model "$model" $size && save_logits CPU || return 1
    for device in $devices; do
        printf '\n== %s\n' "$device"
        test_ops "$device" || status=1
        compare_logits "$device" || status=1
        bundled tenon bench -m "$model" -dev "$device" -ngl all -p $prompt -n $generated -r 3 || status=1
        profile "$device" prefill $prompt 0 || status=1
        profile "$device" decode 0 8 || status=1
    done
    [ -z "$llama_bench" ] || time_llama_bench || status=1
    return $status
}

{ check_all 2>&1 || touch "$work/failed"; } | tee "$output/report.txt"
[ ! -e "$work/failed" ]
