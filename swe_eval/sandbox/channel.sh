# The far end of the channel: a bash that reads these functions, and then calls to them, from stdin.
# In a container it is process 1, which nothing inside can kill, and it exits when the runner goes.
# It keeps to bash 3.2, which is what macOS has.
set +eux -m
exec 2>/dev/null
relay= spared=
# Each spares every command some file lookups: libc keeps a locale that it has loaded once, and
# bash asks the user database for a SHELL that it is not given.
(($$ == 1)) && LC_ALL=C.UTF-8 eval :
export SHELL

# The ways to run a command. A task's or an agent's gets a new bash, in the tree.
in_new_bash() {
  enter
  # The kernel limits one argument to 128 KiB.
  ((${#1} < 30000)) && exec -a bash "$BASH" -c "$1"
  exec -a bash "$BASH" <(printf %s "$1")
}

# Our own scripts need none, which saves half of their time.
in_subshell() {
  set +m
  eval "set --; $1"
}

# start MARK TAG WAY COMMAND: print MARK<, the output, then MARK>STATUS. Returns at once.
start() {
  printf '%s<' "$1"
  # Commands write to a relay on descriptor 4, which can be taken away from what they leave running.
  if [[ ! $relay ]]; then
    exec 4> >(exec cat 6>&-)
    relay=$! reusable=$(($$ == 1))
  fi
  # Unlike a job, a process substitution stays in our group and does not ignore SIGINT.
  exec 5< <(
    exec </dev/null >&4 4>&- 6>&-
    set -m
    {
      export SWE_EVAL_CALL=$2
      $3 "$4"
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
  exec 5<&-
}

# serve COMMAND: run it in the background on descriptor 6, a spare socket that some sandboxes have.
serve() {
  # A process substitution stays in our group, so that end_processes ends it.
  exec 5< <(
    exec <&6 >&6 4>&- 6>&-
    export SWE_EVAL_CALL=$channel
    enter
    exec -a bash "$BASH" -c "$1"
  )
  exec 5<&- 6>&-
}

# check MARK: end a silent command that has killed its waiter or the relay, or removed cat.
check() {
  if ! kill -0 $relay; then
    printf '%s>-1\n' "$1"
  elif ! kill -0 $waiter; then
    reusable=0
    printf '%s>-1\n' "$1" >&4 &
    disown
  fi
}

# A relay costs as much to start as a command, so it is kept unless something could still use it.
finish() {
  local process
  ((reusable)) && for process in /proc/[0-9]*; do
    case ${process#/proc/} in 1 | "$relay" | "$waiter") ;; *) reusable=0 ;; esac
  done
  ((reusable)) && kill -0 $relay || drop_relay
}

# What was left running may go on writing, but not into the next command's output.
drop_relay() {
  { cat <&5 >/dev/null 4>&- 6>&- & disown; } 5</dev/fd/4
  kill -KILL $relay
  exec 4>&-
  relay=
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
  reusable=0
  kill -USR1 $waiter
  kill_tagged "$1"
}

# Have end_processes leave alone what runs now, and what that starts. Only process 1 can do this.
spare_running() {
  local process
  (($$ == 1)) && for process in /proc/[0-9]*; do spared+=" ${process#/proc/} "; done
}

end_unspared() {
  local process ancestor stat others=
  kill -STOP -1 # so that none can get away by forking
  for process in /proc/[0-9]*; do
    ancestor=${process#/proc/}
    ((ancestor == 1)) && continue
    while ((ancestor > 1)) && [[ $spared != *" $ancestor "* ]]; do
      stat=
      read -rd '' stat </proc/$ancestor/stat
      stat=${stat##*) ? }
      ancestor=${stat%% *}
    done
    ((ancestor > 1)) || others+=" ${process#/proc/}"
  done
  kill -KILL $others
  kill -CONT -1
}

end_processes() {
  exec 4>&-
  relay=
  if [[ $spared ]]; then
    end_unspared
  elif (($$ == 1)); then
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
    { [[ -d $3 ]] || mkdir -p "$3"; } && tar -x --no-same-owner -f - -C "$3"
    status=$?
    cat >/dev/null
    exit $status
  } 2>&1
  local statuses=("${PIPESTATUS[@]}")
  # Whatever head left unread would be taken for commands.
  ((statuses[0] == 0)) || exit
  printf '%s>%d\n' "$1" "${statuses[1]}"
}
