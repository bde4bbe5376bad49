# Runs the task's test_command, and reads the JUnit XML that it writes.

# decode TEXT: sets $decoded to an attribute's value, in UTF-8. Control characters become spaces.
decode() {
    local rest=${1//$'\r\n'/ } code bytes reference='^([^&]*)&(#x?[0-9a-fA-F]+|[a-z]+);(.*)$'
    rest=${rest//[$'\001'-$'\037']/ } decoded=
    while [[ $rest =~ $reference ]]; do
        decoded+=${BASH_REMATCH[1]} rest=${BASH_REMATCH[3]}
        case ${BASH_REMATCH[2]} in
        lt) code=60 ;; gt) code=62 ;; amp) code=38 ;; quot) code=34 ;; apos) code=39 ;;
        \#x*) code=$((16#${BASH_REMATCH[2]:2})) ;;
        \#*[!0-9]* | [!#]*) code=63 ;;
        *) code=$((10#${BASH_REMATCH[2]:1})) ;;
        esac
        if ((code < 0x80)); then
            bytes=($((code < 32 ? 32 : code)))
        elif ((code < 0x800)); then
            bytes=($((0xC0 | code >> 6)) $((0x80 | code & 63)))
        elif ((code < 0x10000)); then
            bytes=($((0xE0 | code >> 12)) $((0x80 | code >> 6 & 63)) $((0x80 | code & 63)))
        else
            bytes=($((0xF0 | code >> 18)) $((0x80 | code >> 12 & 63)) $((0x80 | code >> 6 & 63)) $((0x80 | code & 63)))
        fi
        printf -v code '\\x%02x' "${bytes[@]}"
        printf -v code "$code"
        decoded+=$code
    done
    decoded+=$rest
}

# from_root PLACE: sets $escaped to a file or a class that a report names, from the tree's root.
from_root() {
    local place=${1#"$root/"}
    [[ $workdir != . && -f $root/$workdir/$1 ]] && place=$workdir/${1#./}
    escape "$place"
}

# Sets $names to the id and the aliases of the test whose tag has the attributes in $given.
name_test() {
    local file group name test=
    from_root "${given[file]}" && file=$escaped
    from_root "${given[classname]}" && group=$escaped
    escape "${given[name]}" && name=$escaped
    [[ $file ]] && test+=::$file
    [[ $group && $group != "$file" ]] && test+=::$group
    [[ $name ]] && test+=::$name
    [[ $group ]] && names=("${test#::}" "$group::$name" "$group.$name") || names=("${test#::}" "$name")
    [[ $is_java ]] && names+=("$group#$name")
}

# report_java_result TAG: what Surefire says beyond JUnit's usual tags, of the test in $names.
report_java_result() {
    local name target group=${given[classname]}
    case $1 in
    flakyFailure | flakyError) # a target that passes only when run again may still have the bug
        for target in "${java_targets[@]}"; do
            for name in "${names[@]}"; do [[ $name == "$target" ]] && report failed "${names[@]}"; done
        done
        ;;
    failure | error) # of a whole class, in setting up or in cleaning up
        case ${given[name]} in "" | "$group" | initializationError) ;; *) return ;; esac
        for name in "${!status_of[@]}"; do
            [[ $name == "x$group"[:.#\$]* && ${status_of[$name]} == passed ]] && status_of[$name]=error
        done
        ;;
    esac
}

# Adds the canaries, and removes the classes that Maven could take for current.
prepare_java() {
    local i stored folder file classes
    for ((i = 0; i < ${#with_canaries[@]}; i += 2)); do
        file=${with_canaries[i]} stored=/tests/files/${with_canaries[i + 1]}
        have_same_content "$root/$file" "$stored.old" && keep_copy "$file" || continue
        cat "$stored" >"$root/$file"
        needs_canary=yes
    done
    for folder in "${built_by_maven[@]}"; do
        rm -rf "$root/$folder/maven-status"
        classes=("$root/$folder"/{classes,test-classes}/**/*.class)
        in_batches 'rm -f' "${classes[@]}"
    done
    [[ $test_command == *JAVA_TESTS* ]] && export JAVA_TESTS=$java_tests
}

# Reads a report piece by piece. Outside CDATA and comments, a '<' always begins a tag.
read_junit() {
    local LC_ALL=C piece tag key until= depth=0 case_depth= names has_root= decoded
    local attribute="^[[:space:]]+([^[:space:]=/>]+)[[:space:]]*=[[:space:]]*(\"([^\"]*)\"|'([^']*)')"
    local -A given
    read -r -d '<' piece
    while IFS= read -r -d '<' piece || [[ $piece ]]; do
        [[ ! $until && $piece == '![CDATA['* ]] && until=']]>'
        [[ ! $until && $piece == '!--'* ]] && until='-->' piece=${piece:3}
        if [[ $until ]]; then
            [[ $piece == *"$until"* ]] && until=
            continue
        fi
        case $piece in
        [?!]*) continue ;;
        /*)
            ((--depth))
            [[ $depth == "$case_depth" ]] && case_depth=
            continue
            ;;
        esac
        [[ $piece =~ ^[^[:space:]/\>]+ ]] || return 1
        tag=$BASH_REMATCH has_root=1
        [[ $tag == testcase ]] && given=()
        piece=${piece:${#tag}}
        while [[ $piece =~ $attribute ]]; do
            piece=${piece:${#BASH_REMATCH}} key=${BASH_REMATCH[1]}
            if [[ $tag == testcase && ($key == file || $key == classname || $key == name) ]]; then
                decode "${BASH_REMATCH[3]}${BASH_REMATCH[4]}"
                given[$key]=$decoded
            fi
        done
        if [[ $tag == testcase ]]; then
            name_test
            report passed "${names[@]}"
        elif [[ $case_depth && $depth == $((case_depth + 1)) ]]; then
            case $tag in
            failure) report failed "${names[@]}" ;;
            error | skipped) report "$tag" "${names[@]}" ;;
            esac
            [[ $is_java ]] && report_java_result "$tag"
        fi
        [[ $piece =~ ^[[:space:]]*(/?)\> ]] || return 1
        [[ ${BASH_REMATCH[1]} ]] && continue
        [[ $tag == testcase ]] && case_depth=$depth
        ((++depth))
    done
    [[ $has_root && $depth == 0 && ! $until ]]
}

# Sets $reports. Unquoted, with IFS empty, a variable is expanded as a pattern and never run.
find_reports() {
    local IFS= pattern=${test_results:-$work/junit.xml} file
    reports=()
    for file in $pattern; do [[ -f $file ]] && reports+=("$file"); done
}

run_tests() {
    local reports file
    shopt -s globstar
    [[ $is_java ]] && prepare_java
    find_reports
    for file in "${reports[@]}"; do rm -f -- "$file"; done
    JUNIT_XML=$work/junit.xml PATH=$tools:$PATH bash -c "$test_command" bash "${arguments[@]}" &>"$work/log"
    cat "$work/log"
    [[ $is_java && $(<"$work/log") == *"$java_ended"* ]] && problems+=("Java ended before the tests did.")
    find_reports
    ((${#reports[@]})) || problems+=("No report is in ${test_results:-\$JUNIT_XML}.")
    for file in "${reports[@]}"; do
        read_junit <"$file" || problems+=("The report $file is not XML.")
    done
}
