#!/usr/bin/env bash
# Builds or updates the environment in .venv/.
# INSTALLER=micromamba|mamba|conda|pip picks the route; PYTHON picks the pip route's interpreter,
# and TORCH_INDEX a mirror of PyTorch's index of builds for CPUs.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=$PWD/.venv
installer=${INSTALLER:-}

fail() { echo "make-env: $*" >&2; exit 1; }
pip() { "$prefix/bin/python" -m pip "$@"; }
ask() { "$prefix/bin/python" -c "from research_lib._support.extras import *; print($1)"; }
export PIP_ROOT_USER_ACTION=ignore

# Only a version that ends in +cpu is sure to be one: pip may also see PyPI's, which are newer.
install_cpu_torch() {
    local version
    version=$(pip index versions torch --retries 1 --timeout 15 "$@" 2>/dev/null |
        grep -oE '\b(2\.([4-9]|[1-9][0-9])|[3-9]\.[0-9]+)\.[0-9]+\+cpu' | sed -n 1p) || return 1
    echo "No NVIDIA GPU was found: installing PyTorch $version."
    pip install --quiet --no-deps "$@" "torch==$version"
}

# uv knows where PyTorch keeps its builds for CPUs.
install_from_torch_index() {
    if [ -n "${TORCH_INDEX:-}" ]; then
        install_cpu_torch --index-url "$TORCH_INDEX"
    else
        pip install --quiet uv && "$prefix/bin/python" -m uv pip install --quiet --no-deps \
            --python "$prefix/bin/python" --torch-backend cpu "torch>=2.4" &&
            echo "No NVIDIA GPU was found: installed PyTorch for CPUs."
    fi
}

# On Linux, PyPI's PyTorch is several GB, and needs a driver for CUDA 13.
choose_torch() {
    local cuda
    cuda=$(ask 'cuda_of_driver()')
    if [ "$cuda" = 12 ]; then
        echo "This driver and GPU run CUDA 12: installing PyPI's last PyTorch for it."
        pip install --quiet "torch>=2.4,<2.11"
    elif [ "$cuda" -lt 12 ] && ! install_cpu_torch && ! install_from_torch_index; then
        echo "Neither pip's own sources nor PyTorch's index gave a build for CPUs, so PyPI's is"
        echo "taken: it runs on CPUs too, but brings several GB of CUDA. To avoid that, press"
        echo "Ctrl-C, and set TORCH_INDEX to a mirror of PyTorch's CPU index or use micromamba."
    fi
}

# An environment stays with the route that built it.
if [ -f "$prefix/pyvenv.cfg" ]; then
    [ "${installer:-pip}" = pip ] || fail ".venv was built with pip: remove it to use $installer"
    installer=pip
elif [ -z "$installer" ]; then
    # Shells often know these only as functions, which a script does not inherit.
    for candidate in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}" pip; do
        installer=$candidate
        if type -P "$candidate" >/dev/null; then break; fi
    done
fi

echo "Setting up .venv with $(basename "$installer"). The first time takes a few minutes."
if [ "$installer" = pip ]; then
    [ ! -d "$prefix/conda-meta" ] || fail ".venv was built with conda: remove it to use pip"
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Python 3.11 or later is needed: name one with PYTHON=..., or install micromamba"
    [ -x "$prefix/bin/pip" ] || "$python" -m venv "$prefix"
    if [ "$(uname)" = Linux ] && ! pip show torch >/dev/null 2>&1; then choose_torch; fi
    extras=lab,dev,pocl,mpich
else
    if [ "$(basename "$installer")" = conda ]; then
        # This creates it too. conda 26's `env create` looks for a channel named "nodefaults".
        action=(env update)
    elif [ -x "$prefix/bin/python" ]; then
        action=(env update --yes)
    else
        action=(env create --yes)
    fi
    "$installer" "${action[@]}" --quiet --prefix "$prefix" --file environment.yml
    extras=lab,dev,mpi
fi
pip install --quiet --editable ".[$extras]"
# CuPy must match the PyTorch that is there by now. With no GPU, the tests still use its compiler.
cuda=$(ask 'cuda_extra(cuda_of_torch(), cuda_of_driver())')
[ "$cuda" = cuda ] && other=cupy-cuda13x || other=cupy-cuda12x
if pip show "$other" >/dev/null 2>&1; then
    pip uninstall --quiet --yes cupy-cuda12x cupy-cuda13x # they share their files
fi
echo "Adding CuPy, from the extra \"$cuda\"."
pip install --quiet --editable ".[$extras,$cuda]"
# The tests play in Kaggle's own interpreter, which runs without the gigabytes that it asks for.
# On Python 3.12, cshogi too must come without the old NumPy that it asks for.
pip install --quiet --no-deps kaggle-environments "cshogi>=1.0"

# One way in, whichever route built it.
if [ ! -f "$prefix/bin/activate" ]; then
    printf 'export PATH=%q:"$PATH"\n' "$prefix/bin" >"$prefix/bin/activate"
fi
# Jupyter refuses to start as root, which is who one is in most containers.
mkdir -p "$prefix/etc/jupyter"
echo '{"ServerApp": {"allow_root": true}}' >"$prefix/etc/jupyter/jupyter_server_config.json"
