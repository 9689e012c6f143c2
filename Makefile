# Each target first builds the environment in .venv/, if it is missing or out of date.
# Paths are relative, so that the checkout's own path may hold spaces.
READY := .venv/.ready
RUN := PATH="$$PWD/.venv/bin:$$PATH"
TOPICS := annealing search studies constrained tiled transfer shogi shogi_strength dropout pause selfplay strength
WORKERS := logical

.PHONY: help env lab test test-all docs demo lint notebooks bench gpu

help:
	@echo "make lab        open JupyterLab on the start page"
	@echo "make test       run the tests in parallel, but for the slow ones"
	@echo "make test-all   run those, and then the slow ones"
	@echo "make docs       build the manual and the API reference in build/docs"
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
	$(RUN) jupyter lab --ip=127.0.0.1 --FileContentsManager.preferred_dir=notebooks \
		--LabApp.default_url=/lab/tree/notebooks/00_start.ipynb \
		--LabApp.app_settings_dir="$$PWD/scripts/jupyterlab" $(ARGS)

# Many tests start a Python of their own, so the package is compiled once for all of them.
# Each worker has one core, so PyTorch and BLAS get one thread. It takes whole files, in their
# order, so that the fixtures of a file or a package are seldom built twice.
test: $(READY)
	$(RUN) python -m compileall -q research_lib
	$(RUN) OMP_NUM_THREADS=1 pytest -m "not slow" --numprocesses $(WORKERS) --maxprocesses 4 \
		--dist loadfile --no-loadscope-reorder $(ARGS)

# One at a time, as they time things and take gigabytes.
test-all: test
	$(RUN) pytest -m slow $(ARGS)

# The manual's pages link to the README, so the source folder is the whole checkout.
docs: $(READY)
	rm -rf build/docs docs/api
	$(RUN) sphinx-build --quiet --fail-on-warning --conf-dir docs --doctree-dir build/docs/.doctrees \
		. build/docs $(ARGS)
	cp build/docs/README.html build/docs/index.html
	@echo "Open build/docs/index.html"

demo: $(READY)
	@$(RUN) research-lib solve --time-limit 5 $(ARGS)

lint: $(READY)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

notebooks: $(READY)
	$(RUN) python scripts/execute_notebooks.py $(ARGS)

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
