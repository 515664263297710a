#!/usr/bin/env bash
# Runs the demo's three alerts through a real model on llama.cpp, in both modes, and prints what happened.
# Usage: benches/real_model.sh SIGNALBOX [MODEL]
# Needs llama-server and llama-quantize on the PATH (conda-forge's llama.cpp has them), curl and Python 3.
set -euo pipefail
signalbox=$(realpath "$1")
model=${2:-HuggingFaceTB/SmolLM2-360M-Instruct}
here=$(dirname "$(realpath "$0")")
work=$here/../target/real-model
weights=$work/$(basename "$model").gguf
port=${PORT:-18431}
mkdir -p "$work"

if [ ! -f "$weights" ]; then
  python3 -m venv "$work/python"
  "$work/python/bin/pip" install --quiet --disable-pip-version-check huggingface_hub gguf numpy
  folder=$("$work/python/bin/hf" download --quiet "$model" --include '*.json' --include model.safetensors)
  "$work/python/bin/python" "$here/smollm2_to_gguf.py" "$folder" "$work/f16.gguf"
  llama-quantize "$work/f16.gguf" "$weights" Q8_0 >"$work/quantize.log" 2>&1
fi

llama-server --model "$weights" --host 127.0.0.1 --port "$port" --ctx-size 8192 --parallel 1 --device none --jinja \
  --chat-template-file "$here/tools.jinja" >"$work/server.log" 2>&1 &
server=$!
trap 'kill $server' EXIT
curl --silent --fail --retry 120 --retry-delay 1 --retry-all-errors "http://127.0.0.1:$port/health" >/dev/null

for mode in guided react; do
  plant=$work/$mode
  rm -rf "$plant"
  "$signalbox" init "$plant" >/dev/null
  echo "model: {url: 'http://127.0.0.1:$port/v1', name: $(basename "$model"), mode: $mode, max_steps: 6, timeout: 15m,
    extra: {temperature: 0, max_tokens: 120}}" >>"$plant/config/signalbox.yaml"
  echo "== $mode"
  SECONDS=0
  "$signalbox" -C "$plant" run --all --jobs 1 || [ $? = 3 ]
  echo "It took $SECONDS s. The traces are in: signalbox -C $plant trace RUN"
  "$signalbox" -C "$plant" calls
done
