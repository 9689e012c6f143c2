# Each target first builds the environment in .venv/, if it is missing or out of date.
# Paths are relative, so that the checkout's own path may hold spaces.
READY := .venv/.ready
RUN := PATH="$$PWD/.venv/bin:$$PATH"
TOPICS := annealing tiled transfer shogi dropout pause selfplay

.PHONY: help env lab test demo lint notebooks bench gpu

help:
	@echo "make lab        open JupyterLab on the notebooks"
	@echo "make test       run the tests"
	@echo "make demo       solve a 4,096-variable problem in the terminal"
	@echo "make lint       run ruff, mypy and the import rules"
	@echo "make notebooks  execute the notebooks again, in place"
	@echo "make bench      record the benchmarks again; TOPICS=dropout picks one"
	@echo "make gpu        run the tests and benchmarks that need an NVIDIA GPU"
	@echo "make env        only build .venv"

env: $(READY)

$(READY): environment.yml pyproject.toml scripts/make-env.sh
	bash scripts/make-env.sh
	@touch $@

lab: $(READY)
	$(RUN) jupyter lab --ip=127.0.0.1 --FileContentsManager.preferred_dir=notebooks $(ARGS)

test: $(READY)
	$(RUN) pytest $(ARGS)

demo: $(READY)
	@$(RUN) research-lib solve --time-limit 5 $(ARGS)

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

notebooks: $(READY)
	$(RUN) jupyter nbconvert --to notebook --execute --inplace \
		--ExecutePreprocessor.record_timing=False --CoalesceStreamsPreprocessor.enabled=True \
		notebooks/*.ipynb

# One at a time, as each needs the machine to itself. A missed goal does not stop the rest.
bench: $(READY)
	$(RUN) python -m pip install --quiet --editable ".[bench]"
	@status=0; for topic in $(TOPICS); do \
		$(RUN) python benchmarks/$$topic.py --out data/benchmarks/$$topic.json $(ARGS) || status=1; \
	done; $(RUN) python benchmarks/picture.py; exit $$status

gpu: $(READY)
	$(RUN) python -c "from research_lib import compute; print(compute.get_device('cuda'))"
	$(RUN) pytest -m gpu
	$(RUN) python -m pip install --quiet --editable ".[bench]"
	@status=0; for topic in dropout annealing; do \
		$(RUN) python benchmarks/$$topic.py --device cuda \
			--out data/benchmarks/$$topic-gpu.json || status=1; \
	done; exit $$status
