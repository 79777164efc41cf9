#!/bin/sh
# BFFOn on SST-2 with the settings of the paper's A.1. Further flags override these, for example
#   --attack freelb --freelb-init-magnitude 0.6 --freelb-steps 2 --freelb-learning-rate 0.1
# Set LAUNCH="accelerate launch -m" for several GPUs; the batch size below is for one.
exec ${LAUNCH:-} textattack train --attack online-augment \
  --model-name-or-path google-bert/bert-base-cased --model-max-length 128 \
  --dataset stanfordnlp/sst2 \
  --num-epochs 3 --num-warmup-steps 0 --weight-decay 0 \
  --learning-rate 2e-5 --per-device-train-batch-size 32 \
  --output-dir outputs/sst2 --resume "$@"
