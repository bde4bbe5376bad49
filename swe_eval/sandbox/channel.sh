# The far end of the channel: a bash that reads these functions, and then calls to them, from stdin.
# In a container it is process 1, which nothing inside can kill, and it exits when the runner goes.
# It keeps to bash 3.2, which is what macOS has.
set +eux -m
exec 2>/dev/null

# start MARK TAG PRELUDE COMMAND: print MARK<, the output, then MARK>STATUS. Returns at once.
start() {
  printf '%s<' "$1"
  exec 4< <(
    exec </dev/null
    set -m
    {
      export SWE_EVAL_CALL=$2
      $3
      # The kernel limits one argument to 128 KiB.
      ((${#4} < 30000)) && exec -a bash "$BASH" -c "$4"
      exec -a bash "$BASH" <(printf %s "$4")
    } 2>&1 &
    group=$!
    trap 'kill -KILL -- -$group' USR1
    wait $group
    printf '%s>%d\n' "$1" $?
    # With no process namespace to end them, someone has to remember what still runs.
    exec >/dev/null
    while (($$ != 1)) && kill -0 -- -$group; do
      kill -0 $$ || kill -KILL -- -$group
      sleep 1 & wait $!
    done
  )
  waiter=$!
  # The second mark is read only if the command killed its waiter, or removed cat.
  { cat; printf '%s>-1\n' "$1"; } <&4 &
  relay=$!
  disown
}

# What a command left running may go on writing, but not into the next command's output.
finish() {
  if kill -KILL -- -$relay; then
    cat <&4 >/dev/null &
    disown
  fi
  exec 4<&-
}

# Processes that left their group, as `timeout` and `setsid` do, still carry the tag.
kill_tagged() {
  local file entry pid found
  for _ in 1 2 3 4 5; do
    found=
    for file in /proc/[0-9]*/environ; do
      while IFS= read -rd '' entry; do
        if [[ $entry == "SWE_EVAL_CALL=$1"* ]]; then
          pid=${file#/proc/}
          kill -KILL "${pid%/*}" && found=1
        fi
      done <"$file"
    done
    [[ $found ]] || break
  done
}

interrupt() {
  kill -USR1 $waiter
  kill_tagged "$1"
}

end_processes() {
  if (($$ == 1)); then
    kill -KILL -1
  else
    kill -USR1 0
    kill_tagged "$channel"
  fi
}

if (($$ != 1)); then
  trap : USR1
  trap end_processes EXIT
fi

# unpack MARK SIZE FOLDER: extract the SIZE bytes of tar archive that follow on stdin.
unpack() {
  printf '%s<' "$1"
  head -c "$2" | {
    mkdir -p "$3" && tar -x --no-same-owner -f - -C "$3"
    status=$?
    cat >/dev/null
    exit $status
  } 2>&1
  local statuses=("${PIPESTATUS[@]}")
  # Whatever head left unread would be taken for commands.
  ((statuses[0] == 0)) || exit
  printf '%s>%d\n' "$1" "${statuses[1]}"
}
