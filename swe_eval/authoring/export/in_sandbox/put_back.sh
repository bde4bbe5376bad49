# put_back.sh WORK
# Puts back what controls the tests, as setup left it, and writes the hidden tests over the agent's.
# The agent's other changes are listed in WORK/changed.

work=$1
source /tests/task.sh
source /tests/files.sh
shopt -s nullglob dotglob
shopt -u patsub_replacement 2>/dev/null
LC_ALL=C
[[ -d $saved ]] || { echo "$saved is gone, so the tests cannot be put back." >&2 && exit 1; }

declare -A is_put_back is_kept is_test_folder
for path in "${put_back[@]}"; do is_put_back[./$path]=1; done
for path in "${kept[@]}"; do is_kept[./$path]=1; done
for path in "${test_folders[@]}"; do is_test_folder[./$path]=1; done
declare -A wanted_settings # by a file of shared settings, the file that has the runner's part of it
changed=() removed=() restored=()

controls_tests() {
    local glob
    [[ ${is_kept[$1]} ]] && return 1
    [[ $2 || ${is_put_back[$1]} || $1 =~ $controlling ]] && return
    for glob in "${protected[@]}"; do [[ ${1#./} == $glob ]] && return; done
    return 1
}

holds_settings() {
    [[ " ${settings_files[*]} " == *" ${1##*/} "* && $1 != */site-packages/* ]]
}

# walk VISIT FOLDER [IN_TEST_FOLDER]: calls VISIT for each file, and for folders that count as one.
walk() {
    local path inside=${3:-${is_test_folder[$2]}}
    for path in "$2"/*; do
        if [[ ${path##*/} == .git ]]; then
            continue
        elif [[ -L $path || ! -d $path || $path == */node_modules || $path == */__pycache__ ]]; then
            "$1" "$path" "$inside"
        elif [[ $path != */target || ! -f $path/CACHEDIR.TAG ]]; then
            walk "$1" "$path" "$inside"
        fi
    done
}

sort_agents_file() {
    if controls_tests "$@"; then
        removed+=("$1")
        return
    fi
    [[ $1 -nt $saved/$1 ]] && changed+=("$1") # which is also true of a new one
    if holds_settings "$1" && [[ -e $saved/$1 || $1 != */Cargo.toml ]]; then
        wanted_settings[${1#./}]=$saved/$1
    fi
}

sort_saved_file() {
    if controls_tests "$@"; then
        [[ $1 == */__pycache__ ]] || removed+=("$1") restored+=("$1")
    elif holds_settings "$1" && [[ ! ${is_kept[$1]} && $1 != */Cargo.toml ]]; then
        wanted_settings[${1#./}]=$saved/$1 # also if the agent has deleted it
    fi
}

# A new file of tests can end pytest's whole run. One that the source imports is no test.
remove_scratch_tests() {
    local path other module imports
    for path in "${changed[@]}"; do
        [[ $path =~ /(test_[A-Za-z0-9_]*|[A-Za-z0-9_]*_test)\.py$ ]] || continue
        [[ -e $saved/$path || ${is_kept[$path]} ]] && continue
        module=${BASH_REMATCH[1]}
        imports="(from|import)[^"$'\n'"]*[ .,(]$module([^A-Za-z0-9_]|$)"
        for other in "${changed[@]}"; do
            [[ $other == *.py && $other != "$path" && $(<"$other") =~ $imports ]] && continue 2
        done
        removed+=("$path")
    done
}

# print_sections FILE WANTED: the runner's sections of a TOML or INI file (1), or the others (0).
print_sections() {
    local line is_runners=0
    local header='^(\[.*\]|[[:space:]]+\[\[?[A-Za-z_-]+\.[A-Za-z0-9_.-]+\]\]?)[[:space:]]*([#;].*)?$'
    [[ -f $1 ]] || return 0
    while IFS= read -r line || [[ $line ]]; do
        if [[ $line =~ $header ]]; then
            [[ ${line//[[:space:]\"\']/} =~ $runner_sections ]] && is_runners=1 || is_runners=0
        fi
        ((is_runners == $2)) && printf '%s\n' "$line"
    done <"$1"
    return 0
}

# print_merged AGENTS WANTED: the agent's file of settings, with the runner's part as it is wanted.
print_merged() {
    local version=$'\n''go[ '$'\t'']+[a-z0-9.]+' text own
    case $1 in
    */package.json)
        (cd / && node -e '
            const [agents, wanted, ...keys] = process.argv.slice(1), fs = require("fs");
            const read = (path) => JSON.parse(fs.readFileSync(path, "utf8"));
            const merged = read(agents), theirs = fs.existsSync(wanted) ? read(wanted) : {};
            for (const key of keys) merged[key] = theirs[key];
            console.log(JSON.stringify(merged, null, 2));' "$1" "$2" "${package_keys[@]}")
        ;;
    */go.mod)
        [[ -f $2 && $(<"$1") =~ $version ]] || return
        own=$BASH_REMATCH text=$(<"$2")
        [[ $text =~ $version ]] && printf '%s\n' "${text/"$BASH_REMATCH"/$own}"
        ;;
    *) print_sections "$1" 0 && print_sections "$2" 1 ;;
    esac
}

put_back_settings() {
    local path=$root/$1 wanted=$2
    have_same_content "$path" "$wanted" && return
    [[ $path == */package.json ]] && ! type node &>/dev/null && return
    if [[ -f $path && ! -L $path ]] && print_merged "$path" "$wanted" >"$work/merged"; then
        cat "$work/merged" >"$path"
    elif rm -rf "$path" && [[ -f $wanted ]]; then
        cp "$wanted" "$path"
    fi
}

# print_fitted TESTS SOURCE: the tests, less each import from the gold patch whose name SOURCE has.
print_fitted() {
    local LC_ALL=C rest=$(<"$1") source=$'\n'$(<"$2") import name defines
    local lent='#\[allow\(unused_imports\)\] use [^ ;]+ as ([A-Za-z0-9_]+); '
    local start=$'\n''(pub(\([a-z: ]*\))? +)?' kinds='fn|struct|enum|union|trait|type|const|static|mod'
    while [[ $rest =~ $lent ]]; do
        import=$BASH_REMATCH name=${BASH_REMATCH[1]}
        defines="(use [^;]*[^A-Za-z0-9_]$name[[:space:]]*[,;}]|([a-z]+ +)*($kinds) +$name[^A-Za-z0-9_])"
        printf '%s' "${rest%%"$import"*}"
        [[ $source =~ $start$defines ]] || printf '%s' "$import"
        rest=${rest#*"$import"}
    done
    printf '%s\n' "$rest"
}

# put_inline_tests PATH TESTS ITEMS: turns off the ITEMS of a file of Rust, and appends TESTS.
put_inline_tests() {
    local path=$root/$1 line
    local item="^(#\[[^]]*\] *)*(pub(\([a-z ]*\))? +)?(async +)?($3)([^A-Za-z0-9_]|$)"
    if [[ ! -f $path ]]; then
        [[ $path == */mod.rs ]] && path=${path%/mod.rs}.rs || path=${path%.rs}/mod.rs
    fi
    [[ -f $path ]] || return 0
    while IFS= read -r line || [[ $line ]]; do
        [[ $line =~ $item ]] && printf '#[cfg(any())] '
        printf '%s\n' "$line"
    done <"$path" >"$work/merged"
    print_fitted "$2" "$path" >>"$work/merged"
    rm -f "$path" && cat "$work/merged" >"$path"
}

# Otherwise make could take an object file that was just put back to be up to date.
touch_changed_sources() {
    local path start sources=()
    for path in "${changed[@]}"; do
        [[ -f $path && ! -L $path ]] || continue
        IFS= read -r -d '' -n 8000 start <"$path" && ((${#start} < 8000)) || sources+=("$path")
    done
    sleep 0.02 # one tick of the clock that files are stamped with
    in_batches touch "${sources[@]}"
}

cd "$saved" && walk sort_saved_file .
cd "$root" && walk sort_agents_file .
[[ $runner == pytest ]] && remove_scratch_tests
in_batches 'rm -rf' "${removed[@]}"
for path in "${removed[@]}"; do # Python would take a folder that is left empty for a package
    [[ -d $saved/${path%/*} ]] || rmdir -p "${path%/*}" 2>/dev/null
done
# With today's time, or cargo and make would keep what they built from the agent's versions.
restore() { tar -C "$saved" -cf - "$@" | tar -xmf -; }
in_batches restore "${restored[@]}"
touch_changed_sources

for ((i = 0; i < ${#settings[@]}; i += 2)); do
    wanted_settings[${settings[i]}]=/tests/files/${settings[i + 1]}
done
for path in "${!wanted_settings[@]}"; do put_back_settings "$path" "${wanted_settings[$path]}"; done

for ((i = 0; i < ${#inline_tests[@]}; i += 3)); do
    put_inline_tests "${inline_tests[i]}" "/tests/files/${inline_tests[i + 1]}" "${inline_tests[i + 2]}"
done
for ((i = 0; i < ${#hidden[@]}; i += 3)); do
    stored=/tests/files/${hidden[i + 2]}
    write_file "${hidden[i]}" "${hidden[i + 1]}" "$stored" "$stored.old" "$saved/${hidden[i]}" || exit
done

for path in "${changed[@]}"; do [[ -e $path ]] && printf '%s\0' "${path#./}"; done >"$work/changed"
exit 0
