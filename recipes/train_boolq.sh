#!/bin/sh
# BFFOn on BoolQ with the settings of the paper's A.1. Further flags override these, for example
#   --attack freelb (whose defaults are the paper's for this data set)
# Set LAUNCH="accelerate launch -m" for several GPUs; the batch size below is for one.
exec ${LAUNCH:-} textattack train --attack online-augment \
  --model-name-or-path FacebookAI/roberta-large --model-max-length 480 \
  --dataset google/boolq --attack-column passage \
  --num-epochs 3 --num-warmup-steps 0 --weight-decay 0 \
  --learning-rate 1e-5 --per-device-train-batch-size 8 --gradient-accumulation-steps 6 \
  --output-dir outputs/boolq --resume "$@"
