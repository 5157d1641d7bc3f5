# shellcheck shell=bash
# Flags come from --help, so that they are always those of the binary at hand.
_infiniband_exporter() {
  local current=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]} help words command=()
  [[ $COMP_CWORD -gt 1 && ${COMP_WORDS[1]} == [a-z]* ]] && command=("${COMP_WORDS[1]}")
  help=$("$1" "${command[@]}" --help 2>/dev/null)
  [[ $help != *"takes the daemon's flags"* ]] || help+=$("$1" --help | sed '/^Subcommands:/,$d')
  # Bash splits --flag=value into three words.
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  fi
  if awk -v flag="$previous" '$1 == flag && /^  --[^ ]+ [^ ]/ { found = 1 } END { exit !found }' <<<"$help"; then
    # Its choices, if it has any; otherwise file names.
    words=$(awk -v flag="$previous" '$1 == flag && $2 ~ /\|/ { gsub(/\|/, " ", $2); print $2 }' <<<"$help")
  else
    words="$(sed -nE '/^Subcommands:/,$ s/^  ([a-z]+) .*/\1/p' <<<"$help") --help $(sed -nE 's/^  (--[^ ]+) [^ ].*/\1/p; s/^  --([^ ]+)  .*/--\1 --no-\1/p' <<<"$help")"
  fi
  mapfile -t COMPREPLY < <(compgen -W "${words/--no-version/}" -- "$current")
}
complete -o default -F _infiniband_exporter infiniband_exporter
