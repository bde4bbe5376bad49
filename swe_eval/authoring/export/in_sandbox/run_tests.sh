# run_tests.sh WORK
# Runs before_tests and the tests, and writes WORK/ctrf.json. It succeeds if the task is resolved.

work=$1 started=$(date +%s)
shopt -u patsub_replacement 2>/dev/null
source /tests/task.sh
source /tests/files.sh
source /tests/results.sh
source /tests/runner.sh # which defines run_tests
changed=()
while IFS= read -r -d '' path; do changed+=("$path"); done <"$work/changed"

# Keeps a copy of a file that is about to get a canary, for test.sh to put back.
keep_copy() {
    local copy=$work/as-they-were/$1
    [[ -f $root/$1 && ! -L $root/$1 ]] && mkdir -p "${copy%/*}" && cp "$root/$1" "$copy"
}

append_canaries() {
    local i
    for ((i = 0; i < ${#canaries[@]}; i += 2)); do
        keep_copy "${canaries[i]}" && cat "/tests/files/${canaries[i + 1]}" >>"$root/${canaries[i]}"
    done
}

# A build with an optional part goes on when that does not compile, and the old one would be tested.
changed_file_does_not_compile() {
    local line path error='^([^[:space:]:]+):[0-9]+:[0-9]+: (fatal )?error: '
    while IFS= read -r line; do
        [[ $line =~ $error ]] || continue
        line=/${BASH_REMATCH[1]##*./}
        for path in "${changed[@]}"; do
            [[ $line == */"$path" || /$path == *"$line" ]] && return
        done
    done <"$1"
    return 1
}

# These commands may run the agent's code, so the tests are put back once more after them.
run_before_tests() {
    local command status path i count=0 files=() copies=$work/before-tests
    ((${#before_tests[@]})) || return 0
    mkdir "$copies" && cd "$root" || return
    for path in "${put_back[@]}"; do [[ -f $path ]] && files+=("./$path"); done
    pack() { tar -cf "$copies/$count" "$@"; count=$((count + 1)); }
    in_batches pack "${files[@]}"
    for command in "${before_tests[@]}"; do
        (cd "./$workdir" && bash -c "$command") >"$work/build.log" 2>&1
        status=$?
        cat "$work/build.log"
        if ((status)) || changed_file_does_not_compile "$work/build.log"; then
            problems+=("before_tests failed: $command")
            return 1
        fi
    done
    for ((i = 0; i < count; i++)); do tar -xf "$copies/$i" || return; done
}

main() {
    if run_before_tests && cd "$root/$workdir"; then
        append_canaries
        run_tests
    fi
    judge "$work/ctrf.json"
}

main; exit
