# shellcheck shell=bash
# bash completion for wsfs. Subcommands and options are read from --help.

# compgen expands the words, so none that a run has chosen may hold a character of the shell's.
_wsfs_offer() {
    mapfile -t COMPREPLY < <(compgen -W "$*" -- "$cur")
}

_wsfs_workspaces() {
    _wsfs_offer "$(wsfs list --names 2>/dev/null)"
}

# Those of the workspace that the line names, if it names one.
_wsfs_steps() {
    local named=()
    [[ " ${words[*]}" =~ \ (-w\ ?|--workspace[=\ ])([[:alnum:]._-]+) ]] && named=(-w "${BASH_REMATCH[2]}")
    _wsfs_offer "$(wsfs history --names "${named[@]}" 2>/dev/null)"
}

# _wsfs_takes_value OPTION: whether $help shows it as --OPTION=VALUE.
_wsfs_takes_value() {
    [[ $help == *" $1="* || $help =~ \ "$1",\ --[a-z-]+= ]]
}

_wsfs_value() {
    case $1 in
    -C | --directory) _filedir -d ;;
    -w | --workspace) _wsfs_workspaces ;;
    --profile | --include) _wsfs_offer claude codex copilot gemini opencode pi agent-settings none "$(ls "${XDG_CONFIG_HOME:-$HOME/.config}/wsfs/profiles" 2>/dev/null)" ;;
    --from) _wsfs_offer "$(git for-each-ref --format='%(refname:short)' 2>/dev/null | grep -x '[[:alnum:]./_+@-]*')" ;;
    --to) _wsfs_steps ;;
    --start) _wsfs_offer link real ;;
    --net) _wsfs_offer host none profile ;;
    --git-remote) _wsfs_offer fetch push ;;
    --no-guard) _wsfs_offer git-config git-hooks git-objects git-refs git-stash nested-repos path ;;
    --env) _wsfs_offer "$(compgen -e)" ;;
    *) [[ $help != *" $1=PATH"* && $help != *" $1=FILE"* ]] || _filedir ;;
    esac
}

# Hands over to the completion of the command that starts at words[$1].
_wsfs_command() {
    local offset=0 rest
    # COMP_WORDS, unlike words, is also split at = and :.
    for rest in "${words[@]:0:$1}"; do
        while [[ $rest && $offset -lt $COMP_CWORD ]]; do
            rest=${rest#"${COMP_WORDS[offset++]}"}
        done
    done
    _command_offset "$offset"
}

_wsfs() {
    # shellcheck disable=SC2034 # _init_completion sets them all
    local cur prev words cword split help i names=0
    _init_completion -s -n : || return
    if ((cword == 1)); then
        _wsfs_offer --help --version "$(wsfs --help | awk '/^  [a-z]+ / {print $1}')"
        return
    fi
    help=$(wsfs "${words[1]}" --help 2>/dev/null) || return

    [[ ${words[1]} == enter || ${words[1]} == new ]] && names=1
    [[ $help == *COMMAND...* ]] && for ((i = 2; i <= cword; i++)); do
        if [[ ${words[i]} == -- ]] && ((i < cword)); then
            _wsfs_command $((i + 1))
            return
        elif _wsfs_takes_value "${words[i]}"; then
            ((i++))
        elif [[ ${words[i]} != -* ]] && ((names-- == 0)); then
            _wsfs_command "$i"
            return
        fi
    done

    if _wsfs_takes_value "$prev"; then
        _wsfs_value "$prev"
    elif [[ $cur == -* ]]; then
        _wsfs_offer "$(grep -oE '^  (-., )?--[a-z-]+' <<<"$help" | tr -d ,)"
    else
        case ${words[1]} in
        enter | archive | rm) _wsfs_workspaces ;;
        mount | umount) _filedir -d ;;
        explain | diff | undo | accept | discard) _filedir ;;
        esac
    fi
}

complete -F _wsfs wsfs
