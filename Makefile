PYTHON ?= python3
VENV ?= .venv
USE_VENV ?= .venv-use
BIN := $(VENV)/bin

.PHONY: demo install lint test test-use

demo: install
	@echo "This demo uses the embedded WordNet dictionary, not the paper's, on model-written reviews."
	$(BIN)/textattack attack --attack-recipe bff-strict --synonyms wordnet -n 24 \
	  --model-from-huggingface distilbert/distilbert-base-uncased-finetuned-sst-2-english \
	  --dataset-from-file examples/reviews.csv

install: $(VENV)/.installed

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest

# TensorFlow gets an environment of its own, so that the default one stays free of it.
test-use: $(USE_VENV)/.installed
	$(USE_VENV)/bin/pytest -m use

$(VENV)/.installed: EXTRAS := dev
$(USE_VENV)/.installed: EXTRAS := dev,use
$(VENV)/.installed $(USE_VENV)/.installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet -c constraints.txt -e ".[$(EXTRAS)]"
	@# Without micromamba, spaCy's own downloader fetches its model on first use.
	@if command -v micromamba >/dev/null && ! $(@D)/bin/pip show -q en_core_web_sm 2>/dev/null; then \
	  set -e; rm -rf $(@D)/spacy-model; \
	  micromamba create -q -y -p "$(abspath $(@D))/spacy-model" -c conda-forge --no-deps \
	    spacy-model-en_core_web_sm=3.8; \
	  site=$$($(@D)/bin/python -c "import sysconfig; print(sysconfig.get_path('purelib'))"); \
	  find $(@D)/spacy-model -name 'en_core_web_sm*' -prune -exec cp -R {} "$$site" \; ; \
	  rm -rf $(@D)/spacy-model; \
	fi
	touch $@
