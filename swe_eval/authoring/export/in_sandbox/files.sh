# Writing files that come with the task into the tree. The image may have neither git nor patch.

# in_batches COMMAND PATH...: runs COMMAND, which may be several words, on 200 paths at a time.
# The kernel limits a command's arguments, and slicing an array would take quadratic time.
in_batches() {
    local path batch=()
    for path in "${@:2}"; do
        batch+=("$path")
        ((${#batch[@]} < 200)) || { $1 "${batch[@]}"; batch=(); }
    done
    ((${#batch[@]} == 0)) || $1 "${batch[@]}"
}

have_same_content() {
    [[ -f $1 && -f $2 && $(sha256sum <"$1") == "$(sha256sum <"$2")" ]]
}

# write_file PATH MODE NEW OLD SET_UP
# MODE is git's. NEW holds the content, and OLD that of the bug commit, if it has the file. If
# SET_UP, the file as setup left it, differs from OLD, then both changes are kept.
write_file() {
    local path=$root/$1 mode=$2 new=$3 old=$4 set_up=$5 merged
    if [[ $mode == 100* && -f $old && -f $set_up ]] && ! have_same_content "$old" "$set_up"; then
        merged=$(mktemp)
        if ! git -C / merge-file --stdout "$set_up" "$old" "$new" >"$merged"; then
            echo "The task's setup changed $1, and git cannot merge that with its patch." >&2
            return 1
        fi
        new=$merged
    fi
    rm -rf "$path"
    if [[ $mode == 000000 ]]; then
        rmdir -p "${path%/*}" 2>/dev/null
    elif mkdir -p "${path%/*}"; then
        case $mode in
        120000) ln -s -- "$(<"$new")" "$path" ;;
        *) cat "$new" >"$path" && chmod "${mode#100}" "$path" ;;
        esac
    fi
    return 0
}
