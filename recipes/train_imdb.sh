#!/bin/sh
# BFFOn on IMDB with the settings of the paper's A.1. Further flags override these, for example
#   --attack freelb (whose defaults are the paper's for this data set)
# Set LAUNCH="accelerate launch -m" for several GPUs; the batch size below is for one.
exec ${LAUNCH:-} textattack train --attack online-augment \
  --model-name-or-path google-bert/bert-base-cased --model-max-length 480 \
  --dataset stanfordnlp/imdb \
  --num-epochs 3 --num-warmup-steps 0 --weight-decay 0 \
  --learning-rate 2e-5 --per-device-train-batch-size 12 --gradient-accumulation-steps 4 \
  --output-dir outputs/imdb --resume "$@"
