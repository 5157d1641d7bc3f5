# shellcheck shell=bash disable=SC2034
# Shared by the scripts of this folder.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/infiniband_exporter
python=/usr/bin/python3 # The one that sees Debian's modules.
export PATH=$PATH:/usr/sbin:/sbin PYTHONDONTWRITEBYTECODE=1

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# build DIRECTORY [CMAKE OPTION...]
build() {
  local directory=$root/$1 generator=(-G Ninja)
  shift
  [[ -f $directory/CMakeCache.txt ]] && generator=()
  mkdir -p "$directory"
  # Tests that run side by side may each ask for a build.
  flock "$directory" cmake -S "$root" -B "$directory" "${generator[@]}" "$@" >/dev/null
  flock "$directory" cmake --build "$directory" --parallel "$(nproc)"
}

# from_conda NAME PACKAGE...: prints the folder of these packages of conda-forge, and fetches them if need be.
from_conda() {
  local prefix=$cache/conda/$1 manager
  if [[ ! -d $prefix/conda-meta ]]; then
    manager=$(type -P micromamba mamba conda | head -1) || true
    [[ $manager ]] || die "this needs micromamba, mamba or conda, to fetch ${*:2} from conda-forge"
    "$manager" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${@:2}" >&2 || die "cannot fetch ${*:2}"
  fi
  echo "$prefix"
}
