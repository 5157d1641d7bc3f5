# shellcheck shell=bash disable=SC2154
# Takes things from Debian 12's archive without installing them. Source it after common.sh.

# with_own_lists deb|deb-src ARCHITECTURE APT-GET ARGUMENT...
# Runs apt-get in the current directory with package lists of its own, so that the system's set-up stays as it is.
# $suite names another release of Debian.
with_own_lists() (
  kind=$1 machine=$2
  shift 2
  lists=$(mktemp -d)
  trap 'rm -rf "$lists"' EXIT
  mkdir -p "$lists/lists/partial" "$lists/sources"
  shopt -s nullglob
  for list in /etc/apt/sources.lis[t] /etc/apt/sources.list.d/*.{list,sources}; do
    if grep -q bookworm "$list" && grep -qw main "$list"; then
      sed -E "/^deb-src /d; s/^deb /$kind /; s/^Types:.*/Types: $kind/; s/bookworm/${suite:-bookworm}/g" "$list" >"$lists/sources/${list##*/}"
    fi
  done
  options=(-qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$lists/sources" -o "Dir::State::Lists=$lists/lists"
    -o Dir::State::status=/dev/null -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o "APT::Sandbox::User=$(id -un)"
    -o "APT::Architecture=$machine" -o "APT::Architectures=$machine")
  apt-get "${options[@]}" update 2>/dev/null || true # Another repository may have no such part; the next step decides.
  apt-get "${options[@]}" "$@" >/dev/null
)

# fetch_sources DIRECTORY NAME...: each source package that is not there yet becomes DIRECTORY/NAME.
fetch_sources() (
  directory=$1 missing=()
  for name in "${@:2}"; do [[ -d $directory/$name ]] || missing+=("$name"); done
  ((${#missing[@]})) || exit 0
  echo "Fetching the source of ${missing[*]} into $directory" >&2
  mkdir -p "$directory"
  work=$(mktemp -d "$directory/fetch.XXXXXX")
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
  with_own_lists deb-src "$(dpkg --print-architecture)" source "${missing[@]}"
  for name in "${missing[@]}"; do mv "$name"-*/ "$directory/$name"; done
)

# unpack_packages DIRECTORY ARCHITECTURE NAME...: also lists their versions in DIRECTORY/versions.
unpack_packages() (
  directory=$1 machine=$2
  work=$(mktemp -d)
  trap 'rm -rf "$work"' EXIT
  cd "$work" || exit
  with_own_lists deb "$machine" download "${@:3}"
  rm -rf "$directory"
  mkdir -p "$directory"
  for package in *.deb; do
    dpkg -x "$package" "$directory"
    dpkg-deb --show "$package" >>"$directory/versions"
  done
)
