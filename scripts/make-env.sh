#!/usr/bin/env bash
# Builds or updates the environment in .venv/.
# INSTALLER=micromamba|mamba|conda|pip picks the route; PYTHON picks the pip route's interpreter.
set -euo pipefail
cd "$(dirname "$0")/.."
prefix=$PWD/.venv
installer=${INSTALLER:-}

fail() { echo "make-env: $*" >&2; exit 1; }

# An environment stays with the route that built it.
if [ -f "$prefix/pyvenv.cfg" ]; then
    [ "${installer:-pip}" = pip ] || fail ".venv was built with pip: remove it to use $installer"
    installer=pip
elif [ -z "$installer" ]; then
    # Shells often know these only as functions, which a script does not inherit.
    for candidate in micromamba mamba "${MAMBA_EXE:-}" conda "${CONDA_EXE:-}" pip; do
        installer=$candidate
        if command -v "$candidate" >/dev/null; then break; fi
    done
fi

echo "Setting up .venv with $(basename "$installer"). The first time takes a few minutes."
if [ "$installer" = pip ]; then
    [ ! -d "$prefix/conda-meta" ] || fail ".venv was built with conda: remove it to use pip"
    python=${PYTHON:-python3}
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "Python 3.11 or later is needed: name one with PYTHON=..., or install micromamba"
    [ -x "$prefix/bin/pip" ] || "$python" -m venv "$prefix"
    extras=lab,dev,cuda,pocl,mpich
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
    extras=lab,dev,cuda,mpi
fi
export PIP_ROOT_USER_ACTION=ignore
"$prefix/bin/python" -m pip install --quiet --editable ".[$extras]"
# The tests play in Kaggle's own interpreter, which runs without the gigabytes that it asks for.
# On Python 3.12, cshogi too must come without the old NumPy that it asks for.
"$prefix/bin/python" -m pip install --quiet --no-deps kaggle-environments "cshogi>=1.0"

# One way in, whichever route built it.
if [ ! -f "$prefix/bin/activate" ]; then
    printf 'export PATH=%q:"$PATH"\n' "$prefix/bin" >"$prefix/bin/activate"
fi
# Jupyter refuses to start as root, which is who one is in most containers.
mkdir -p "$prefix/etc/jupyter"
echo '{"ServerApp": {"allow_root": true}}' >"$prefix/etc/jupyter/jupyter_server_config.json"
