"""Codex's `apply_patch` as a function for bash, since no task's image has the program."""

import re
import shlex

# A chunk's old lines are looked for from where the last chunk ended: as they are, then without
# white space at their ends, then with typographic signs as ASCII. `marks` has the first character
# of each line of the chunk, and `texts` the rest.
_SOURCE = r"""
_patch_key() {
  key=${1%$'\r'}
  (( $2 > 0 )) && key=${key%"${key##*[![:space:]]}"}
  (( $2 > 1 )) && key=${key#"${key%%[![:space:]]*}"}
  (( $2 > 2 )) && [[ $key == *[![:print:]]* ]] || return 0
  key=${key//$'\xe2\x80'[$'\x90\x91\x92\x93\x94\x95']/-}; key=${key//$'\xe2\x88\x92'/-}
  key=${key//$'\xe2\x80'[$'\x98\x99\x9a\x9b']/\'}; key=${key//$'\xe2\x80'[$'\x9c\x9d\x9e\x9f']/\"}
  key=${key//$'\xe2\x80'[$'\x82\x83\x84\x85\x86\x87\x88\x89\x8a\xaf']/ }
  key=${key//$'\xc2\xa0'/ }; key=${key//$'\xe2\x81\x9f'/ }; key=${key//$'\xe3\x80\x80'/ }
  _patch_key "$key" $(( $2 - 1 ))
}
_patch_find() {
  local first=$1 level n text wanted; shift
  for level in 0 1 2 3; do
    wanted=()
    for text; do _patch_key "$text" $level; wanted+=("$key"); done
    for (( found = first; found >= from && found + $# <= ${#lines[@]}; found++ )); do
      for (( n = 0; n < $#; n++ )); do
        _patch_key "${lines[found + n]}" $level
        [[ $key == "${wanted[n]}" ]] || continue 2
      done
      return 0
    done
  done
  return 1
}
_patch_find_chunk() {
  local n; old=()
  for n in "${!marks[@]}"; do [[ ${marks[n]} == + ]] || old+=("${texts[n]}") last=$n; done
  _patch_find $(( at_end && ${#old[@]} ? ${#lines[@]} - ${#old[@]} : from )) "${old[@]}"
}
_patch_chunk() {
  local n last old
  (( ${#marks[@]} )) || return $has_header
  if [[ ${marks[*]} != *[-=]* ]]; then
    for n in "${!texts[@]}"; do appended+=("${texts[n]}$cr"); done
  else
    if ! _patch_find_chunk; then
      [[ ! ${texts[last]} ]] || return
      if [[ ${marks[last]} == = ]]; then marks[last]=+; else unset "marks[$last]"; fi
      last=
      for n in "${!marks[@]}"; do [[ ${marks[n]} == - ]] || last=$n; done
      if [[ $last && ! ${texts[last]} ]]; then
        if [[ ${marks[last]} == = ]]; then marks[last]=-; else unset "marks[$last]"; fi
      fi
      _patch_find_chunk || return
    fi
    while (( kept < found )); do new+=("${lines[kept++]}"); done
    for n in "${!marks[@]}"; do
      case ${marks[n]} in
        =) new+=("${lines[kept++]}"); found=$kept ;;
        -) kept=$(( kept + 1 )) ;;
        +) (( found < ${#lines[@]} )) || new+=("${appended[@]}") appended=()
           new+=("${texts[n]}$cr") ;;
      esac
    done
    from=$kept
  fi
  marks=() texts=() at_end=0 has_header=0
}
_patch_save() {
  [[ $file ]] || return 0
  _patch_chunk || return
  new+=("${lines[@]:kept}" "${appended[@]}")
  mkdir -p -- "$(dirname -- "$target")" || return
  if (( ${#new[@]} )); then printf '%s\n' "${new[@]}"; fi >"$target" || return
  [[ $file -ef $target ]] || rm -- "$file" || return
  file= lines=() new=() appended=() kept=0 from=0 cr=
}
_patch_line() {
  _patch_key "$line" 1
  local name=${key#*: } context=${key#@@ }
  case $key in
    '*** Begin Patch') ;;
    '*** End Patch') _patch_save ;;
    '*** Add File: '*) _patch_save && file=$name target=$name && changed+="A $name"$'\n' ;;
    '*** Delete File: '*) _patch_save && rm -- "$name" && changed+="D $name"$'\n' ;;
    '*** Update File: '*)
      _patch_save && file=$name target=$name && mapfile -t lines <"$file" || return
      changed+="M $file"$'\n'
      local end=$(( ${#lines[@]} - 1 ))
      [[ ${lines[0]} == *$'\r' ]] && cr=$'\r'
      [[ ! $(tail -c 1 -- "$file") ]] || lines[end]+=$cr ;;
    '*** Move to: '*) target=$name ;;
    '*** End of File') at_end=1 ;;
    @@) _patch_chunk && has_header=1 ;;
    '@@ '*) _patch_chunk && _patch_find $from "$context" && from=$(( found + 1 )) has_header=1 ;;
    *)
      [[ $file ]] || { [[ ! $key ]]; return; }
      [[ $line ]] || (( ! at_end )) || return 0
      case $line in
        [-+]*) marks+=("${line:0:1}") ;;
        '' | ' '*) marks+=(=) ;;
        *) return 1 ;;
      esac
      texts+=("${line:1}") ;;
  esac
}
apply_patch() {
  local LC_ALL=C IFS=' ' line key found file= target cr= changed= kept=0 from=0 at_end=0
  local has_header=0 lines=() new=() appended=() marks=() texts=()
  while IFS= read -r line; do
    line=${line%$'\r'}
    _patch_line || { echo "Failed to apply the patch to $file."; return 1; }
  done <<<"${1-$(cat)}"
  printf 'Success. Updated the following files:\n%s' "$changed"
}
applypatch() { apply_patch "$@"; }
export -f apply_patch applypatch $(compgen -A function _patch_)
"""
_CALL = re.compile(r"\bapply_?patch\b.{0,40}\*\*\* Begin Patch", re.DOTALL)


def is_called_in(command: str) -> bool:
    """Tell whether a shell command hands a patch to `apply_patch`."""
    return bool(_CALL.search(command))


def with_function(command: str) -> str:
    """Define the function before a command, from a variable, which analysis does not read."""
    escaped = re.sub(r"\n *", r"\\n", _SOURCE.replace("\\", "\\\\").replace("'", "\\'"))
    return f"_patch_source=$'{escaped}'; eval \"${{_patch_source:?}}\"\n{command}"


def as_command(patch: str) -> str | None:
    """Write the command that applies a patch, or give None if only its files are known."""
    start, end = patch.find("*** Begin Patch"), patch.rfind("*** End Patch")
    if not 0 <= start < end or patch.startswith("*** Update File: "):
        return None
    body = patch[start:end] + "*** End Patch"
    return with_function(f"apply_patch {shlex.quote(body)}")
