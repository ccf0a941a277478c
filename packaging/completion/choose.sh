# shellcheck shell=sh disable=SC2154 # make-completions puts the tables in front
# The arguments are the words after `wsfs`, and the last is the one to complete. The first line
# printed is `files`, `directories`, `command N` if another command starts at word N, or `words`,
# which the candidates follow. A run may have chosen those, so no shell may expand them.
position=1 workspace='' wanted=''

# Sets $wanted to the kind of value that the option takes, if any.
find_value() {
    wanted=''
    for entry in $values; do
        [ "${entry%%=*}" != "$1" ] || wanted=${entry#*=}
    done
}

offer() {
    case $1 in
    PATH | FILE) echo files; exit ;;
    DIR) echo directories; exit ;;
    esac
    echo words
    case $1 in
    SUBCOMMAND) printf '%s\n' "$subcommands" ;;
    OPTION) printf '%s\n' "$options" ;;
    NAME) wsfs list --names ;;
    STEP) wsfs history --names ${workspace:+-w "$workspace"} ;;
    REF) git for-each-ref --format='%(refname:short)' | grep -x '[[:alnum:]./_+@-]*' ;;
    PROFILE) printf '%s\n' none "$profiles"; ls "${XDG_CONFIG_HOME:-$HOME/.config}/wsfs/profiles" ;;
    GUARD) printf '%s\n' "$guards" ;;
    VARIABLE) awk 'BEGIN { for (name in ENVIRON) print name }' ;;
    *'|'*) echo "$1" | tr '|' '\n' ;;
    esac 2>/dev/null
    exit
}

[ $# -gt 1 ] || offer SUBCOMMAND
while shift; position=$((position + 1)); [ $# -gt 1 ]; do
    if [ "$wanted" ]; then
        [ "$wanted" != NAME ] || workspace=$1 arguments=${arguments#NAME }
        wanted=''
        continue
    fi
    case $1:$arguments in
    --:*COMMAND) echo command $((position + 1)); exit ;;
    --workspace=*) workspace=${1#*=} arguments=${arguments#NAME } ;;
    -*) find_value "$1" ;;
    *:COMMAND) echo command $position; exit ;;
    *:NAME*) workspace=$1 arguments=${arguments#* } ;;
    *) arguments=${arguments#* } ;;
    esac
done

[ -z "$wanted" ] || offer "$wanted"
case $1:$arguments in
--*=*) find_value "${1%%=*}"; offer "$wanted" ;;
-*) offer OPTION ;;
*:COMMAND) echo command $position ;;
*:'NAME PATH') offer PATH ;;
*) offer "${arguments%% *}" ;;
esac
